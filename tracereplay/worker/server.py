"""The fork server: imports torch once, then forks a supervised worker for each request."""

import contextlib
import faulthandler
import gc
import importlib
import os
import signal
import socket
import sys
import tempfile
import traceback
from unittest import mock

from tracereplay.replay.channel import Channel, ClosedError
from tracereplay.replay.messages import (
    EMULATOR_VARIABLE,
    JOB,
    BuildJob,
    KitJob,
    ReferenceJob,
    Spawn,
)
from tracereplay.sandbox.supervisor import supervise
from tracereplay.worker.emulation.device import runtime


def main() -> None:
    _preload()
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 2)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                _supervise(*descriptors)
            except BaseException:  # noqa: BLE001 - a forked child must not return into this loop
                traceback.print_exc()
            os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
        requests.sendall(b"!")


def _preload() -> None:
    sys.dont_write_bytecode = True
    if emulates := EMULATOR_VARIABLE in os.environ:
        runtime()
    importlib.import_module("torch")
    # Importing cpp_extension asks whether there is a GPU, and after that no fork could use one.
    with mock.patch("torch.cuda.is_available", return_value=True):
        for job in ("builder", "candidate", "reference"):
            importlib.import_module(f"tracereplay.worker.{job}")
    with contextlib.suppress(ImportError):
        importlib.import_module("triton.language")
    if emulates:
        importlib.import_module("tracereplay.worker.emulation.start").preload()
    # Otherwise each child's first collection copies every page.
    gc.freeze()


def _supervise(control_descriptor: int, channel_descriptor: int) -> None:
    # Out of the server's group, so that it outlives the server for long enough to end its job.
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    control = Channel(socket.socket(fileno=control_descriptor))
    with contextlib.suppress(ClosedError):
        spawn = Spawn.model_validate_json(control.receive())
        os.environ.update(spawn.environment)
        ended = supervise(
            lambda: _work(channel_descriptor), spawn.policy, control_descriptor, channel_descriptor
        )
        control.send(ended)


def _work(descriptor: int) -> None:
    from tracereplay.worker import builder, candidate, reference

    tempfile.tempdir = None
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    os.set_inheritable(descriptor, False)
    channel = Channel(socket.socket(fileno=descriptor))
    with contextlib.suppress(ClosedError):
        job = JOB.validate_json(channel.receive())
        if isinstance(job, BuildJob | KitJob):
            channel.send(builder.outcome_of(job))
        elif isinstance(job, ReferenceJob):
            reference.serve(job, channel)
        else:
            candidate.serve(job, channel)
