"""Finds out which layers of containment work on this machine, by trying each."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from tracereplay.sandbox.policy import Layer, Policy
from tracereplay.sandbox.supervisor import supervise


@cache
def available_layers() -> tuple[Layer, ...]:
    """Tried in a fresh process, because this one may have threads."""
    done = subprocess.run(python_command(__name__), capture_output=True, text=True, check=True)
    return tuple(map(Layer, done.stdout.split()))


def python_command(module: str) -> list[str]:
    """Runs a module's `main` with the imports of this process, however they were set up."""
    paths = [str(Path(entry).absolute()) for entry in sys.path if entry]
    paths.append(str(Path(__file__).parents[2]))
    return [
        sys.executable,
        "-I",
        "-c",
        f"import sys; sys.path[:] = {paths!r}; import {module} as m; m.main()",
    ]


def _works(layer: Layer) -> bool:
    never_readable, kept_open = os.pipe()
    with tempfile.TemporaryDirectory() as scratch:
        folder, plenty = Path(scratch).resolve(), 1 << 32
        policy = Policy(scratch=folder, layers=(layer,), memory_bytes=plenty, disk_bytes=plenty)
        return supervise(lambda: None, policy, never_readable, os.dup(kept_open)).code == 0


def main() -> None:
    print(*[layer for layer in Layer if _works(layer)])
