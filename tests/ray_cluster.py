"""Diagnoses records on Ray, and prints what happened as JSON.

It is started in namespaces of its own, where loopback is the only network, and with whose end all
of Ray's processes end. Each node has its own disk: the same path holds other files on each.
"""

import contextlib
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import psutil
from ray._private.node import Node
from ray._private.parameter import RayParams

import tracereplay
from tests.support import wait_until
from tracereplay.replay.cluster.connection import loopback_only

PORT = 6399
ADDRESS = f"127.0.0.1:{PORT}"
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def start_node(folder, name):
    on_own_disk = f'mount --bind "{folder / name}" "{folder / "disk"}" && exec "$@"'
    be_node = [sys.executable, "-m", "tests.ray_cluster", "node", name]
    node = subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", on_own_disk, "-", *be_node],
        env=os.environ | {"TRACEREPLAY_CACHE_DIR": str(folder / "disk")},
        stdout=subprocess.PIPE,
        text=True,
    )
    assert "ready\n" in node.stdout
    return psutil.Process(node.pid)


def be_node(name):
    """The CPU node is the head. Ray takes the other's word for its GPU, so that it emulates."""
    is_head = name == "cpu"
    place = {"gcs_server_port": PORT} if is_head else {"gcs_address": ADDRESS, "num_gpus": 1}
    settings = RayParams(
        **{"num_gpus": 0} | place,
        node_ip_address="127.0.0.1",
        num_cpus=1,
        object_store_memory=80 << 20,
        include_dashboard=False,
        no_monitor=True,
    )
    with loopback_only():
        node = Node(settings, head=is_head)
        print("ready" if node.remaining_processes_alive() else "failed", flush=True)
        signal.pause()


def kill_when_busy(node):
    wait_until(lambda: any(each.name() == "sleep" for each in node.children(recursive=True)))
    for process in [node, *node.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def diagnose(records, address, **options):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        run = tracereplay.diagnose(records, ray=address, fresh=True, **options)
    return {
        "results": [each.model_dump(mode="json") for each in run.diagnoses],
        "warnings": [str(each.message) for each in warned if each.category is UserWarning],
    }


def on_two_nodes(folder, records):
    start_node(folder, "cpu")
    gpu_node = start_node(folder, "gpu")
    seen = {"split": diagnose(records, ADDRESS)}
    seen["made"] = {
        name: sorted(path.name.partition("-")[0] for path in (folder / name).glob("tools/*"))
        for name in ("cpu", "gpu")
    }
    threading.Thread(target=kill_when_busy, args=[gpu_node], daemon=True).start()
    return seen | {"killed": diagnose(records, ADDRESS, device="cpu")}


def main():
    if sys.argv[1] == "node":
        be_node(sys.argv[2])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    records = Path(sys.argv[2])
    if sys.argv[1] == "local":
        print(json.dumps(diagnose(records, "local")))
    else:
        print(json.dumps(on_two_nodes(records.parent, records)))


if __name__ == "__main__":
    main()
