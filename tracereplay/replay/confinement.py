"""What workers are given: an environment built from nothing, some folders, and limits."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import psutil

from tracereplay.build.cache import size_from
from tracereplay.build.toolchain import Toolchain
from tracereplay.replay.messages import EMULATOR_VARIABLE, Spawn
from tracereplay.sandbox.policy import Layer, Policy

_SHARE = 0.75
# On a GPU, one problem's inputs and outputs can take over 10 GB.
_DISK_BYTES, _DISK_BYTES_WITH_GPU = 4 * 10**9, 32 * 10**9


def memory_bytes() -> int:
    """The machine's memory, or its container's share of it."""
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def server_environment(tools: Toolchain, home: Path, emulator: Path | None) -> dict[str, str]:
    """Nothing is copied from the caller's, which holds API keys."""
    programs = [tools.ninja, tools.cxx.path if tools.cxx else None]
    path = [tools.toolkit.home / "bin"] if tools.toolkit else []
    path += [program.parent for program in programs if program]
    environment = {
        "PATH": os.pathsep.join([*map(str, path), "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"]),
        "HOME": str(home),
        "USER": "tracereplay",
        "LC_ALL": "C.UTF-8",
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, _library_path())),
        "CUDA_HOME": str(tools.toolkit.home) if tools.toolkit else "",
        "CXX": str(tools.cxx.path) if tools.cxx else "",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    if emulator:
        environment |= {
            EMULATOR_VARIABLE: str(emulator),
            # Each tensor gets an allocation of its own size, whose bounds can be checked.
            "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
            "TORCHDYNAMO_DISABLE": "1",
        }
    return {name: value for name, value in environment.items() if value}


def confined(
    scratch: Path, readable: Sequence[Path], layers: tuple[Layer, ...], gpu: str | None
) -> Spawn:
    disk_bytes = size_from("TRACEREPLAY_DISK_LIMIT", _DISK_BYTES_WITH_GPU if gpu else _DISK_BYTES)
    policy = Policy(
        scratch=scratch,
        readable=(*_python_folders(), *_library_path(), *readable),
        hidden=_private_settings(),
        layers=layers,
        memory_bytes=size_from("TRACEREPLAY_MEMORY_LIMIT", int(memory_bytes() * _SHARE)),
        disk_bytes=min(disk_bytes, int(shutil.disk_usage(scratch).free * _SHARE)),
    )
    environment = {
        "HOME": str(scratch),
        "TMPDIR": str(scratch / "tmp"),
        "TRITON_CACHE_DIR": str(scratch / ".triton"),
        "TORCH_EXTENSIONS_DIR": str(scratch / "extensions"),
        "CUDA_VISIBLE_DEVICES": gpu or "",
    }
    return Spawn(policy=policy, environment=environment)


def _library_path() -> list[Path]:
    entries = map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    return [entry for entry in entries if entry.is_absolute()]


def _python_folders() -> list[Path]:
    """Installed packages, but not a project folder that happens to be on the path too."""
    entries = [Path(entry).absolute() for entry in sys.path if entry]
    installed = [entry for entry in entries if any(entry.glob("*.dist-info"))]
    return [Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1], *installed]


@cache
def _private_settings(folder: Path = Path("/etc")) -> tuple[Path, ...]:
    """What not everyone may read. A worker that root started would be its owner."""
    private: list[Path] = []
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            mode = path.lstat().st_mode
            if not mode & stat.S_IROTH and not path.name.startswith("ld.so."):
                private.append(path)
            elif stat.S_ISDIR(mode):
                private += _private_settings(path)
    return tuple(private)
