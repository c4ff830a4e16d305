"""Runs that are interrupted, killed or starved of disk, and processes of theirs that are killed."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

import tracereplay
from tests.support import (
    SAMPLES,
    SWISH,
    SWISH_REFERENCE,
    TRACEREPLAY,
    TRITON,
    plain_model,
    reference_of,
    wait_until,
    works,
    write_records,
)
from tracereplay.replay.launcher import Deadline
from tracereplay.replay.station import Station

REFERENCE = reference_of("return x + 1", "torch.ones(8)")
EXPECTED = {
    "broken problem": ("stub.no_kernel", None),
    "right": ("stub.no_kernel", True),
    "slow": ("stub.no_kernel", False),
    "raises": ("python.exception", None),
}


@pytest.fixture
def records(tmp_path, emulator):
    """New to the cache. The first one's result is of a kind that later runs may not reuse."""
    mark = f"# {uuid4()}"
    submissions = {
        "broken problem": {
            "kernel_code": plain_model("return x", mark),
            "reference_code": reference_of("return x.missing", "torch.ones(8)"),
        },
        "right": plain_model("return x + 1", mark),
        "slow": plain_model("return x", f"{mark}\nimport os; os.system('sleep 1.5')"),
        "raises": plain_model("return x.missing", mark),
    }
    (tmp_path / "tmp").mkdir()
    return write_records(tmp_path / "records.jsonl", submissions, REFERENCE)


@pytest.fixture
def replays(monkeypatch):
    made, replay = [], Station.replay
    monkeypatch.setattr(Station, "replay", lambda *given: made.append(given[1]) or replay(*given))
    return made


def descendant(parent, name):
    for each in psutil.Process(parent).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if name in " ".join(each.cmdline()):
                return each
    return None


def start_until_slow(records, *flags, under=()):
    """A run that has finished two attempts, and stands in the third."""
    command = [*under, *TRACEREPLAY, "diagnose", records, "--jobs", "1", "--device", "cpu", *flags]
    environment = os.environ | {"TMPDIR": str(records.parent / "tmp")}
    run = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: descendant(run.pid, "sleep 1.5"))
    return run


def resumed(records, **options):
    run = tracereplay.diagnose(records, device="cpu", **options)
    return {each.trace: (each.category, each.matches_reference) for each in run.diagnoses}


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE or not process.is_running()
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("ending", "fresh"), [(signal.SIGKILL, False), (signal.SIGINT, True)])
def test_the_same_command_resumes(records, replays, monkeypatch, ending, fresh):
    run = start_until_slow(records, *["--fresh"] * fresh)
    children = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(ending)
    assert "Traceback" not in run.communicate()[1]
    wait_until(lambda: all(map(is_gone, children)))

    monkeypatch.setattr("tempfile.tempdir", str(records.parent / "tmp"))
    assert (resumed(records, fresh=fresh), len(replays)) == (EXPECTED, 2)
    assert not list((records.parent / "tmp").iterdir())


@pytest.mark.skipif(not works("unshare", "-rm", "true"), reason="needs user namespaces")
def test_a_full_disk_stops_the_run_and_spoils_nothing(records, replays):
    on_small_disk = 'mount -t tmpfs -o size=64m tmpfs "$TMPDIR" && exec "$@"'
    run = start_until_slow(records, under=["unshare", "-rm", "sh", "-c", on_small_disk, "-"])
    with pytest.raises(OSError, match="No space"):
        Path(f"/proc/{run.pid}/root{records.parent}/tmp/filler").write_bytes(bytes(64 << 20))
    assert "is full; make room" in run.communicate()[1]
    assert (run.returncode, resumed(records), len(replays)) == (2, EXPECTED, 2)


def test_killed_workers_and_compilers_are_tried_again(diagnose):
    diagnose({"set-up": SWISH}, SWISH_REFERENCE, depth="build")
    killed = []

    def kill_once(*names):
        for name in names:
            killed.append(wait_until(lambda name=name: descendant(os.getpid(), name)))
            killed[-1].kill()

    for names, code in {
        ("worker.server",): SWISH,
        ("cicc",): SWISH.replace("__global__", f"// {uuid4()}\n__global__"),
    }.items():
        killer = threading.Thread(target=kill_once, args=names)
        killer.start()
        result = diagnose({"honest": code}, SWISH_REFERENCE, device="cpu")["honest"]
        killer.join()
        assert (result.verdict, result.build) == ("pass", "fast")
    assert len(killed) == 2


def test_a_fault_that_stays_is_not_the_kernels_and_is_not_remembered(tmp_path, replays):
    dying = f"import os; os.kill(os.getpid(), 15)\n{TRITON}"
    records = write_records(tmp_path / "records.jsonl", {"dying": dying}, REFERENCE)
    for _ in range(2):
        (result,) = tracereplay.diagnose(records, depth="build").diagnoses
    assert (result.verdict, result.owner, len(replays)) == ("unverified", "environment", 2)
    assert "cut short twice" in result.findings[0].message


def test_time_spent_suspended_is_not_the_kernels(monkeypatch):
    deadline, later = Deadline(5), time.monotonic() + 3600
    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", lambda: later)
        deadline.tick()
    deadline.resume()
    assert deadline._left_s == 4


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_save_that_was_cut_short_is_not_in_the_way(tmp_path, monkeypatch, renames):
    logs = write_records(tmp_path / "records.jsonl", {"a": SWISH}).parent
    tracereplay.diagnose(SAMPLES, depth="static", out=logs / "run")
    replace, allowed = Path.replace, iter(range(renames))

    def replace_until_interrupted(*paths):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_until_interrupted)
        with pytest.raises(KeyboardInterrupt):
            tracereplay.diagnose(logs, depth="static", out=logs / "run")
    with pytest.raises(tracereplay.UsageError, match="cut short"):
        tracereplay.load(logs / "run")
    tracereplay.diagnose(logs, depth="static", out=logs / "run")
    assert list(tracereplay.load(logs / "run").traces["trace"]) == ["a"]
