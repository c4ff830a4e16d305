"""Kills replays at random moments, resumes them, and compares each with an undisturbed run.

Usage: python -m benchmarks.kills [LOGS] [--fault run|child|disk] [--times 20] [--cold]

`run` ends the run itself: by turns with SIGKILL, with Ctrl-C, and with SIGKILL for all its
processes. `child` kills one of its processes. `disk` fills its disk for up to six seconds, and
must be started under `unshare -rm`.
"""

import argparse
import contextlib
import os
import random
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.support import SAMPLES, TRACEREPLAY

ENDINGS = ("SIGKILL", "Ctrl-C", "SIGKILL for all")
GRACE_S = 2


def start(logs, folder, tools):
    for name in ("tmp", "cache"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    if tools and not (folder / "cache/tools").exists():
        (folder / "cache/tools").symlink_to(tools)
    flags = ["--cache-dir", folder / "cache", "--out", folder / "run", "--format", "jsonl"]
    return psutil.Popen(
        [*TRACEREPLAY, "diagnose", logs, "--no-timing", *flags],
        env=os.environ | {"TMPDIR": str(folder / "tmp")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        # A shell's background job ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def end(run, ending):
    """How many of its processes outlive it."""
    children = run.children(recursive=True)
    if ending == "Ctrl-C":
        os.killpg(run.pid, signal.SIGINT)
    else:
        for process in [run, *(children if ending == "SIGKILL for all" else [])]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    run.wait()
    alive = psutil.wait_procs(children, GRACE_S)[1]
    return sum(each.status() != psutil.STATUS_ZOMBIE for each in alive)


def kill_a_child(run, chance):
    while run.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            child = chance.choice(run.children(recursive=True))
            name = child.name()
            child.kill()
            return name
    return "nothing"


def fill_disk(folder, seconds):
    with (folder / "filler").open("wb", buffering=0) as filler:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            try:
                filler.write(bytes(1 << 20))
            except OSError:
                time.sleep(0.01)
    (folder / "filler").unlink()
    return f"{seconds:.1f} s"


def disturb(run, fault, folder, number, chance):
    if fault == "child":
        return f"killed {kill_a_child(run, chance)}"
    if fault == "disk":
        return f"full for {fill_disk(folder, chance.uniform(0.3, 6))}"
    ending = ENDINGS[number % len(ENDINGS)]
    return f"{ending}, {end(run, ending)} processes left"


@contextlib.contextmanager
def new_folder(top, fault):
    with tempfile.TemporaryDirectory(dir=top) as name, contextlib.ExitStack() as ends:
        if fault == "disk":
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", name], check=True)
            ends.callback(subprocess.run, ["umount", name])
        yield Path(name)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("logs", nargs="?", default=SAMPLES)
    parser.add_argument("--fault", choices=["run", "child", "disk"], default="run")
    parser.add_argument("--times", type=int, default=20)
    parser.add_argument("--cold", action="store_true", help="include the one-off set-up")
    asked, chance, same = parser.parse_args(), random.Random(0), 0
    with tempfile.TemporaryDirectory() as name:
        top, tools = Path(name), None
        if not asked.cold:
            start(asked.logs, top / "set-up", None).communicate()
            tools = top / "set-up/cache/tools"
        began = time.monotonic()
        expected = start(asked.logs, top / "undisturbed", tools).communicate()[0]
        whole_s = time.monotonic() - began
        assert expected
        for number in range(asked.times):
            with new_folder(top, asked.fault) as folder:
                run = start(asked.logs, folder, tools)
                time.sleep(after_s := chance.uniform(0, 0.95 * whole_s))
                story = disturb(run, asked.fault, folder, number, chance)
                results, notes = run.communicate()
                if results != expected:
                    story += f", exit code {run.returncode}, resumed"
                    results, notes = start(asked.logs, folder, tools).communicate()
                story += f", {len(list((folder / 'tmp').iterdir()))} files left"
            same += results == expected
            kept = re.findall(r"\d+ of \d+ replays were already done", notes)
            verdict = "same" if results == expected else "DIFFERENT"
            print(f"{after_s:5.1f} s: {story}: {verdict}", *kept, flush=True)
    print(f"{same} of {asked.times} gave the undisturbed run's records, byte for byte")


if __name__ == "__main__":
    main()
