"""The cache: whole entries only, a cap, and no eviction from under a run."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import SWISH, SWISH_REFERENCE, cli, with_forward
from tracereplay.build.cache import Cache, Shelf, key_of
from tracereplay.replay.builder import Builder
from tracereplay.replay.launcher import Launcher


def put(cache, name, age_s=0):
    entry = cache.publish(
        Shelf.BUILDS, key_of(name), lambda draft: (draft / "data").write_bytes(bytes(100_000))
    )
    os.utime(entry, (time.time() - age_s,) * 2)


def kept(cache, *names):
    return [name for name in names if (cache.folder / Shelf.BUILDS / key_of(name)).exists()]


def test_the_least_recently_used_goes_first(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEREPLAY_CACHE_SIZE", "250KB")
    cache = Cache(tmp_path)
    with cache.in_use():
        for name, age_s in (("a", 30), ("b", 20), ("c", 10)):
            put(cache, name, age_s)
        cache.find(Shelf.BUILDS, key_of("a"))
    assert kept(cache, *"abc") == ["a", "c"]


def test_clearing_spares_a_live_run_and_other_files(tmp_path):
    cache = Cache(tmp_path)
    put(cache, "old", 60)
    (tmp_path / "builds/mine.txt").touch()
    with cache.in_use():
        put(cache, "used")
        assert "in use" in cli("cache", "clear", "--cache-dir", tmp_path).stderr
        assert kept(cache, "old", "used") == ["used"]
    cli("cache", "clear", "--cache-dir", tmp_path)
    assert [path.name for path in (tmp_path / "builds").iterdir()] == ["mine.txt"]


def test_a_killed_writer_leaves_no_entry_and_no_lock(tmp_path):
    script = (
        "import os, sys; from tracereplay.build.cache import *\n"
        "cache = Cache(Path(sys.argv[1]))\n"
        "with cache.in_use(), cache.lock(Shelf.BUILDS, key_of('a')):\n"
        "    cache.publish(Shelf.BUILDS, key_of('a'), lambda draft: os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == -9
    cache = Cache(tmp_path)
    with cache.lock(Shelf.BUILDS, key_of("a")).acquire(timeout=1):
        assert cache.find(Shelf.BUILDS, key_of("a")) is None
    cache.trim(0)
    assert not list((tmp_path / "drafts").iterdir())


def test_two_runs_at_once_share_a_build(diagnose, monkeypatch):
    marked = {"a": SWISH.replace("__global__", f"// {time.time()}\n__global__")}
    diagnose({"set-up": SWISH}, SWISH_REFERENCE, depth="build", fresh=False)
    builds, run = [], Builder._run
    monkeypatch.setattr(Builder, "_run", lambda *arguments: builds.append(1) or run(*arguments))
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(diagnose, marked, SWISH_REFERENCE, depth="build") for _ in range(2)]
    assert ([each.result()["a"].built for each in runs], len(builds)) == ([True, True], 1)


def test_equal_sources_are_built_once_and_an_unchanged_run_starts_nothing(diagnose, monkeypatch):
    marked = SWISH.replace(
        "torch::Tensor swish(torch::Tensor x) {",
        f"// {time.time()}\ntorch::Tensor swish(torch::Tensor x) {{",
    )
    codes = {"a": marked, "b": with_forward("return extension.swish(x + 0)", marked)}
    builds, run = [], Builder._run
    monkeypatch.setattr(Builder, "_run", lambda *arguments: builds.append(1) or run(*arguments))
    first = diagnose(codes, SWISH_REFERENCE, depth="build", jobs=2)
    assert (len(builds), first["a"].built, first["b"].built) == (1, True, True)

    monkeypatch.setattr(Launcher, "worker", lambda *_, **__: pytest.fail("a worker was started"))
    again = diagnose(codes, SWISH_REFERENCE, depth="build", fresh=False)
    assert [each.findings for each in again.values()] == [each.findings for each in first.values()]
