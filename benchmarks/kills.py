"""Kills replays at random moments, resumes them, and compares each with an undisturbed run.

Usage: python -m benchmarks.kills [LOGS] [--kills 20] [--children] [--cold]

By default the run itself is ended, by turns with SIGKILL, with Ctrl-C, and with SIGKILL for all
its processes. With --children it is left alive, and one of its processes is killed instead.
"""

import argparse
import contextlib
import os
import random
import re
import shutil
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
    if tools and not folder.exists():
        shutil.copytree(tools, folder / "cache/tools", copy_function=os.link)
    (folder / "tmp").mkdir(parents=True, exist_ok=True)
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
    run.communicate()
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


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("logs", nargs="?", default=SAMPLES)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--children", action="store_true")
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
        for number in range(asked.kills):
            folder, after_s = top / str(number), chance.uniform(0, 0.95 * whole_s)
            run = start(asked.logs, folder, tools)
            time.sleep(after_s)
            if asked.children:
                story = f"killed {kill_a_child(run, chance)}"
            else:
                ending = ENDINGS[number % len(ENDINGS)]
                story = f"{ending}, {end(run, ending)} processes left"
                run = start(asked.logs, folder, tools)
            results, notes = run.communicate()
            same += results == expected
            kept = re.search(r"\d+ of \d+ replays were already done", notes)
            litter = len(list((folder / "tmp").iterdir()))
            verdict = "same" if results == expected else f"DIFFERENT {notes[-300:]}"
            print(
                f"{after_s:5.1f} s: {story}, {litter} files left, {verdict}",
                kept[0] if kept else "",
                flush=True,
            )
            shutil.rmtree(folder)
    print(f"{same} of {asked.kills} gave the undisturbed run's records, byte for byte")


if __name__ == "__main__":
    main()
