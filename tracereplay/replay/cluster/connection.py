"""Joins a Ray cluster, or starts one on this machine that contacts nothing else."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest import mock

import ray

from tracereplay.model.base import UsageError

LOCAL = "local"
_LOOPBACK = "127.0.0.1"
_KNOCK_S = 10
_PRIVATE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this alone keeps Ray from swapping loopback for the machine's own address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection that the calling program has made is used, and left open."""
    if ray.is_initialized():
        yield
        return
    quietly: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address == LOCAL:
            with loopback_only():
                ray.init(LOCAL, include_dashboard=False, _node_ip_address=_LOOPBACK, **quietly)
        else:
            _knock(address)
            is_here = address.startswith((f"{_LOOPBACK}:", "localhost:"))
            with loopback_only() if is_here else nullcontext():
                ray.init(address, **quietly)
    except (OSError, OverflowError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        # The rest of Ray's message is about flags of its own.
        cause = re.split(r"\n|\. ", str(error).strip())[0]
        raise UsageError(f"--ray {address}: {cause}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself goes on trying a closed port for many minutes."""
    if place := re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d{1,5})", address):
        socket.create_connection((place[1], int(place[2])), _KNOCK_S).close()


@contextmanager
def loopback_only() -> Iterator[None]:
    """Ray's API server is left out: it calls the clouds' metadata addresses even with the
    dashboard and the usage statistics off.
    """
    with (
        mock.patch.dict(os.environ, _PRIVATE_ENVIRONMENT),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield
