"""Starts contained workers.

They are forked from one server that has imported torch and nothing untrusted, so each is fresh
and yet starts in milliseconds.
"""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from tracereplay.build.toolchain import Toolchain
from tracereplay.model.base import MachineFaultError, UsageError
from tracereplay.replay.channel import Channel, ClosedError
from tracereplay.replay.confinement import confined, server_environment
from tracereplay.replay.messages import Job
from tracereplay.replay.scratch import remove_folder, run_folder
from tracereplay.sandbox.policy import Layer
from tracereplay.sandbox.probe import available_layers, python_command
from tracereplay.sandbox.supervisor import Exit
from tracereplay.sandbox.tether import tether
from tracereplay.source.errors import machine_fault_in

_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM)
# A longer gap between ticks means that the run was suspended, or the machine stalled.
_LONGEST_TICK_S = 1.0
_EXIT_GRACE_S = 5.0
_SEND_TIMEOUT_S = 60.0


class CancelledError(Exception):
    """The run is being shut down; nothing that a worker did after that is evidence."""


class ServerError(Exception):
    """The fork server did not start."""


class Deadline:
    """A time limit whose clock can run slower, while a GPU is shared, or not at all."""

    def __init__(self, seconds: float, speed: Callable[[], float] = lambda: 1.0) -> None:
        self._left_s, self._speed = seconds, speed
        self._last = time.monotonic()

    def tick(self) -> None:
        now = time.monotonic()
        self._left_s -= min(now - self._last, _LONGEST_TICK_S) * self._speed()
        self._last = now
        if self._left_s <= 0:
            raise TimeoutError

    def resume(self) -> None:
        """Do not count the time since the last tick."""
        self._last = time.monotonic()


@dataclass
class Worker:
    _channel: Channel
    scratch: Path
    _control: Channel
    _check_not_cancelled: Callable[[], None]
    _exit: Exit | None = None

    def receive(self, deadline: Deadline) -> bytes:
        def tick() -> None:
            self._check_not_cancelled()
            deadline.tick()

        with self._telling_faults_apart():
            return self._channel.receive(tick)

    def send(self, message: BaseModel) -> None:
        with self._telling_faults_apart():
            self._channel.send(message)

    @contextlib.contextmanager
    def _telling_faults_apart(self) -> Iterator[None]:
        """A worker that is gone through no doing of its code raises MachineFaultError."""
        try:
            yield
        except ClosedError:
            ended = self.end(exiting=True)
            if ended.limit == "disk" or ended.signal == "SIGXFSZ":
                raise MachineFaultError("it passed the limit on disk space") from None
            if ended.signal in [each.name for each in _FROM_OUTSIDE]:
                raise MachineFaultError(f"its process was killed ({ended.signal})") from None
            if fault := machine_fault_in(ended.output):
                raise MachineFaultError(fault) from None
            raise

    def end(self, *, exiting: bool = False) -> Exit:
        """End the process tree. With `exiting`, let it finish first, to learn its status."""
        if self._exit is None:
            if exiting:
                self._control.connection.settimeout(_EXIT_GRACE_S)
                with contextlib.suppress(OSError):
                    self._control.connection.recv(1, socket.MSG_PEEK)
                self._control.connection.settimeout(None)
            with contextlib.suppress(OSError):
                self._control.connection.shutdown(socket.SHUT_WR)
            try:
                self._exit = Exit.model_validate_json(self._control.receive())
            except ClosedError:
                self._exit = Exit(signal="SIGKILL")
        return self._exit


class Launcher:
    def __init__(self, toolchain: Toolchain, *, allow_uncontained: bool) -> None:
        self._toolchain = toolchain
        self._allow_uncontained = allow_uncontained
        self._lock = threading.Lock()
        self._cancelled = threading.Event()
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._ends = contextlib.ExitStack()
        self.folder = self._ends.enter_context(run_folder())
        self.group = self._ends.enter_context(tether())
        """The process group for helpers, which end with this launcher or this process."""
        self.layers: tuple[Layer, ...] | None = None
        self.emulator: Path | None = None
        """If set before the first worker starts, all of them have it in place of CUDA."""

    @contextlib.contextmanager
    def worker(
        self, job: Job, *, readable: Sequence[Path] = (), gpu: str | None = None
    ) -> Iterator[Worker]:
        scratch = self.new_folder()
        control, their_control = socket.socketpair()
        channel, their_channel = socket.socketpair()
        channel.settimeout(_SEND_TIMEOUT_S)
        worker = Worker(Channel(channel), scratch, Channel(control), self.check_not_cancelled)
        with control, channel:
            try:
                with their_control, their_channel:
                    self._fork(their_control, their_channel)
                visible = [*self._toolchain.folders, *readable]
                # A worker that died at once is found out by whoever waits for its answer.
                with contextlib.suppress(ClosedError):
                    Channel(control).send(confined(scratch, visible, self.layers or (), gpu))
                    Channel(channel).send(job)
                yield worker
            finally:
                worker.end()
                remove_folder(scratch)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @contextlib.contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        folder = self.new_folder()
        try:
            yield folder
        finally:
            remove_folder(folder)

    def cancel(self) -> None:
        if not self._cancelled.is_set():
            self._cancelled.set()
            os.killpg(self.group, signal.SIGKILL)

    def check_not_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    def close(self) -> None:
        self.cancel()
        with self._lock:
            self._end_server()
        self._ends.close()

    def _end_server(self) -> None:
        if self._server:
            (process, requests), self._server = self._server, None
            requests.close()
            process.kill()
            process.wait()

    def _fork(self, control: socket.socket, channel: socket.socket) -> None:
        with self._lock:
            self.check_not_cancelled()
            process, requests = self._server = self._server or self._start_server()
            with contextlib.suppress(OSError):
                socket.send_fds(requests, [b"!"], [control.fileno(), channel.fileno()])
                if requests.recv(1):
                    return
            if -process.wait() in _FROM_OUTSIDE:
                self._end_server()
                raise MachineFaultError("the process that starts the workers was killed")
            log = (self.folder / "server.log").read_text(errors="replace").strip()
            raise ServerError(log.rpartition("\n")[2] or "it ended without a word")

    def _start_server(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        self.layers = available_layers()
        if not self.layers and not self._allow_uncontained:
            raise UsageError(
                "this machine offers neither user namespaces nor Landlock, so submissions "
                "cannot be contained; use --depth static, or --allow-uncontained on a machine "
                "that you can spare"
            )
        ours, theirs = socket.socketpair()
        with theirs, (self.folder / "server.log").open("wb") as log:
            process = subprocess.Popen(
                python_command("tracereplay.worker.server"),
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=server_environment(self._toolchain, self.folder, self.emulator),
                process_group=self.group,
            )
        return process, ours
