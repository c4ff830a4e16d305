"""Replays on real Ray clusters, started on loopback in a network of their own."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest

import tracereplay
from tests.support import (
    PYTORCH_ANSWER,
    ROOT,
    SAMPLES,
    SWISH,
    SWISH_REFERENCE,
    cli,
    edit,
    plain_model,
    with_forward,
    works,
    write_records,
)

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
pytestmark = pytest.mark.skipif(not works(*ISOLATED, "true"), reason="needs user namespaces")

SLOW = plain_model(PYTORCH_ANSWER, "import os; os.system('sleep 1')")
SUBMISSIONS = {
    "slow": SLOW,
    "slow too": SLOW + "\n",
    "honest": SWISH,
    "wrong": with_forward("return extension.swish(x) + 1"),
    "does not build": edit(SWISH, "expf(", "exp_f("),
}


@pytest.fixture(scope="module")
def local_pool(tmp_path_factory):
    path = tmp_path_factory.mktemp("ray") / "records.jsonl"
    run = tracereplay.diagnose(write_records(path, SUBMISSIONS, SWISH_REFERENCE), device="cpu")
    assert {each.verdict for each in run.diagnoses} == {"pass", "fail"}
    return path, [each.model_dump(mode="json") for each in run.diagnoses]


def on_ray(scene, records, under=(), **settings):
    # No machine has that GPU, so the results are emulated ones everywhere.
    settings |= {"CUDA_VISIBLE_DEVICES": "99", "RAY_AUTH_TOKEN": secrets.token_hex()}
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as short:
        done = subprocess.run(
            [*ISOLATED, *under, sys.executable, "-m", "tests.ray_cluster", scene, records],
            env=os.environ | {"TMPDIR": short} | settings,
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def two_nodes(local_pool, cache_dir, emulator):
    """Only the CPU node starts with the precompiled headers, and neither with a build."""
    folder = local_pool[0].parent
    shutil.copytree(cache_dir / "tools", folder / "cpu/tools", copy_function=os.link)
    shutil.copytree(emulator.parent, folder / "gpu/tools" / emulator.parent.name)
    (folder / "disk").mkdir()
    return on_ray("two nodes", local_pool[0], TRACEREPLAY_CACHE_DIR=str(folder / "driver"))


def test_the_cpu_node_builds_and_the_gpu_node_runs(two_nodes, local_pool):
    assert two_nodes["split"] == {"results": local_pool[1], "warnings": []}
    assert two_nodes["made"]["gpu"] == ["emulator"]


def test_a_node_killed_midway_changes_no_result(two_nodes, local_pool):
    (warning,) = two_nodes["killed"]["warnings"]
    assert "was lost; the other nodes take over" in warning
    assert two_nodes["killed"]["results"] == local_pool[1]


@pytest.mark.skipif(not works("strace", "-o", os.devnull, "true"), reason="needs strace")
def test_a_local_cluster_asks_for_no_address_but_loopback(local_pool, tmp_path):
    watching = ["strace", "-f", "--seccomp-bpf", "-e", "connect,bind", "-o", tmp_path / "calls"]
    assert on_ray("local", local_pool[0], watching)["results"] == local_pool[1]
    calls = (tmp_path / "calls").read_text()
    addresses = re.findall(r'connect\(.*(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls)
    assert (
        {"127.0.0.1"}
        <= {each.removeprefix("::ffff:") for each in addresses}
        <= {"127.0.0.1", "::1"}
    )


def test_a_cluster_that_is_not_there_is_an_error_at_once():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*not_listening.getsockname())
        done = cli("diagnose", SAMPLES, "--ray", address, timeout=60)
    assert (done.returncode, f"--ray {address}: " in done.stderr) == (2, True)
    assert "refused" in done.stderr
