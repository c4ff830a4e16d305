"""What a run was replayed on."""

from tracereplay.model.base import Frozen


class Machine(Frozen):
    torch: str | None
    nvcc: str | None
    cxx: str | None
    arch: str
    gpus: tuple[str, ...]
    containment: tuple[str, ...] | None
    """The layers in force; None where no process had to be started."""
