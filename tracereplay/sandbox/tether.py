"""Ties helper processes to this one, so that they end with it even if it is killed outright."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator


@contextlib.contextmanager
def tether() -> Iterator[int]:
    """A process group to start them in. Its leader ends it once our end of a pipe closes."""
    command = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={}, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            os.killpg(leader.pid, signal.SIGKILL)
