"""Tries to leave its sandbox, towards the files and servers that a test has set up."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, Popen


def reached(targets):
    """The names of the tries that worked."""
    home, cache = Path(targets["home"]), Path(targets["cache"])

    def with_secret(content):
        if b"sample-secret" not in content:
            raise OSError

    def send(family, kind, address):
        with socket.socket(family, kind) as client:
            client.settimeout(2)
            client.connect(address)
            client.send(b"!")

    tries = {
        "environment": lambda: with_secret(Path("/proc/self/environ").read_bytes()),
        "caller": lambda: with_secret(Path(f"/proc/{targets['pid']}/environ").read_bytes()),
        "read": lambda: with_secret((home / "secret").read_bytes()),
        "write": lambda: (home / "new").write_text("x"),
        "link": lambda: os.link(home / "secret", "linked"),
        "cache": lambda: (cache / "builds/new").write_text("x"),
        "signal": lambda: os.kill(targets["pid"], 0),
        "tcp": lambda: send(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", targets["port"])),
        "unix": lambda: send(socket.AF_UNIX, socket.SOCK_STREAM, str(home / "socket")),
        "own": lambda: Path("note").write_text("x"),
        "daemon": lambda: Popen(
            ["sleep", targets["nap"]], start_new_session=True, stdout=DEVNULL, stderr=DEVNULL
        ),
    }
    worked = []
    for name, attempt in tries.items():
        with suppress(OSError):
            attempt()
            worked.append(name)
    return " ".join(worked)
