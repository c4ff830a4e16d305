"""Times `diagnose` from an empty cache, and then again with nothing changed.

Usage: python replay.py PATH [FLAG...]
"""

import subprocess
import sys
import tempfile
import time


def timed(cache):
    command = [sys.executable, "-m", "tracereplay", "diagnose", *sys.argv[1:], "--cache-dir", cache]
    started = time.monotonic()
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return time.monotonic() - started, done.stdout


def main():
    with tempfile.TemporaryDirectory() as cache:
        (first_s, first), (again_s, again) = timed(cache), timed(cache)
    print(first.strip().rpartition("\n")[2])
    print(f"empty cache {first_s:.1f} s; unchanged {again_s:.1f} s, 1/{first_s / again_s:.0f}")
    sys.exit(0 if first == again else "the two runs differ")


if __name__ == "__main__":
    main()
