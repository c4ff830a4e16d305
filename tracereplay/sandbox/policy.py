"""What a contained process may see and use."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import BaseModel


class Layer(StrEnum):
    NAMESPACES = "namespaces"
    LANDLOCK = "landlock"


Limit = Literal["memory", "processes", "disk"]

SYSTEM_FOLDERS = tuple(
    Path(name) for name in ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/sys")
)


def device_files() -> list[Path]:
    """The devices that Python and CUDA open; disks and terminals are not among them."""
    plain = [Path("/dev", name) for name in ("null", "zero", "full", "random", "urandom", "dxg")]
    return [path for path in plain if path.exists()] + sorted(Path("/dev").glob("nvidia*"))


class Policy(BaseModel, frozen=True):
    scratch: Path
    """The working folder, and the only one that can be written."""
    readable: tuple[Path, ...] = ()
    """Visible beside the system's folders."""
    hidden: tuple[Path, ...] = ()
    """Within those, where namespaces can hide it."""
    layers: tuple[Layer, ...] = ()
    memory_bytes: int
    disk_bytes: int
    processes: int = 512
