"""Runs one function in a contained child, and ends its whole process tree afterwards.

The calling process becomes the supervisor. It must be single-threaded and have no other child.
"""

import contextlib
import os
import resource
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import psutil
from pydantic import BaseModel

from tracereplay.sandbox import landlock, linux, namespaces
from tracereplay.sandbox.policy import Layer, Limit, Policy
from tracereplay.sandbox.usage import passed_limit

_OUTPUT_KEPT_BYTES = 16_384
_POLL_S = 0.25
_LAST_WORDS_S = 0.3
_SIGNAL_BASE = 128


class Exit(BaseModel, frozen=True):
    code: int | None = None
    signal: str | None = None
    limit: Limit | None = None
    output: str = ""
    """The end of standard output and standard error."""
    cpu_s: float = 0.0
    """Of the supervisor and of every process that ended by itself."""
    peak_bytes: int = 0
    """Of the largest single process."""


def supervise(job: Callable[[], None], policy: Policy, stop: int, handed_over: int) -> Exit:
    """Run `job` until it ends or the descriptor `stop` becomes readable.

    The job inherits `handed_over`, which is closed here, and does not inherit `stop`.
    """
    (policy.scratch / "tmp").mkdir(exist_ok=True)
    linux.adopt_orphans()
    output, output_writer = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(stop)
        os.close(output)
        _redirect(output_writer)
        _exit_after(lambda: _enter(job, policy, handed_over))
    os.close(output_writer)
    os.close(handed_over)

    watch = _Watch(child, output, policy)
    try:
        watch.until_done(stop)
    finally:
        _end_descendants()
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cpu_s = sum(usage.ru_utime + usage.ru_stime for usage in (own, children))
    return watch.result().model_copy(
        update={"cpu_s": cpu_s, "peak_bytes": children.ru_maxrss * 1024}
    )


class _Watch:
    def __init__(self, child: int, output: int, policy: Policy) -> None:
        self._child, self._output, self._policy = child, output, policy
        self._tail = b""
        self._open = True
        self._status: int | None = None
        self._limit: Limit | None = None

    def until_done(self, stop: int) -> None:
        checked_at = time.monotonic()
        while not self._reaped() and self._limit is None:
            watched, wait_s = ([stop, self._output], _POLL_S) if self._open else ([stop], 0.005)
            ready = select.select(watched, [], [], wait_s)[0]
            if stop in ready:
                self._ask_for_last_words()
                break
            if ready:
                self._read()
            if time.monotonic() - checked_at >= _POLL_S:
                self._limit, checked_at = passed_limit(self._policy), time.monotonic()

    def result(self) -> Exit:
        while self._open and select.select([self._output], [], [], 0)[0]:
            self._read()
        output = self._tail.decode(errors="replace")
        if self._status is None:
            return Exit(limit=self._limit, output=output)
        if self._status - _SIGNAL_BASE in set(signal.Signals):
            return Exit(signal=signal.Signals(self._status - _SIGNAL_BASE).name, output=output)
        return Exit(code=self._status, output=output)

    def _read(self) -> None:
        chunk = os.read(self._output, 1 << 16)
        self._open = bool(chunk)
        self._tail = (self._tail + chunk)[-_OUTPUT_KEPT_BYTES:]

    def _reaped(self) -> bool:
        pid, status = os.waitpid(self._child, os.WNOHANG)
        if pid:
            self._status = _shell_status(status)
        return bool(pid)

    def _ask_for_last_words(self) -> None:
        """A job may answer SIGUSR1 by printing where it stands."""
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGUSR1)
        if self._open:
            select.select([self._output], [], [], _LAST_WORDS_S)
            select.select([], [], [], _LAST_WORDS_S / 10)


def _end_descendants() -> None:
    while True:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
        try:
            os.wait()
        except ChildProcessError:
            return


def _redirect(output: int) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)


def _enter(job: Callable[[], None], policy: Policy, handed_over: int) -> None:
    linux.die_with_parent()
    os.setsid()
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    # If memory runs out between two checks, the kernel is to kill the job and nothing else.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    if Layer.NAMESPACES in policy.layers:
        namespaces.unshare()
        _continue_in_child(handed_over)
        namespaces.change_root(policy)
        # The first process of a namespace ignores signals such as SIGABRT, so it is not the job.
        _continue_in_child(handed_over)
    os.chdir(policy.scratch)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    linux.lower_limit(resource.RLIMIT_FSIZE, policy.disk_bytes)
    linux.drop_privileges()
    if Layer.LANDLOCK in policy.layers:
        landlock.restrict(policy)
    job()


def _continue_in_child(handed_over: int) -> None:
    """Return in a new child. The parent stays behind to pass on its exit status."""
    child = os.fork()
    if child == 0:
        linux.die_with_parent()
        return
    os.close(handed_over)
    linux.drop_privileges()
    while (ended := os.wait())[0] != child:
        pass
    os._exit(_shell_status(ended[1]))


def _shell_status(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else _SIGNAL_BASE - code


def _exit_after(function: Callable[[], None]) -> NoReturn:
    """A forked child must never return into its parent's code, whatever is raised."""
    status = 1
    try:
        function()
        status = 0
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)
