"""What a run was replayed on."""

from collections.abc import Sequence

from tracereplay.model.base import Frozen


class Machine(Frozen):
    torch: str | None
    nvcc: str | None
    cxx: str | None
    arch: str
    gpus: tuple[str, ...]
    containment: tuple[str, ...] | None
    """The layers in force; None where no process had to be started."""

    @staticmethod
    def together(machines: Sequence["Machine"]) -> "Machine":
        """The first one's tools, all their GPUs, and only the containment that all of them had."""
        layers = [each.containment for each in machines if each.containment is not None]
        common = (
            tuple(n for n in layers[0] if all(n in each for each in layers)) if layers else None
        )
        gpus = tuple(gpu for each in machines for gpu in each.gpus)
        return machines[0].model_copy(update={"gpus": gpus, "containment": common})
