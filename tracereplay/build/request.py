"""What a submission asks to have built, and what comes of it."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from tracereplay.model.base import Frozen, MachineFaultError
from tracereplay.model.evidence import BuildCost, BuildError
from tracereplay.model.trace import Flaw


def _stays_inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError("a source's name must be a relative path")
    return name


RelativePath = Annotated[str, AfterValidator(_stays_inside)]


class BuildRequest(Frozen):
    """Holds no path of the process that made it, so that equal builds are equal requests."""

    name: str = Field(pattern=r"^[^/\x00]{1,200}$")
    sources: dict[RelativePath, str]
    headers: dict[RelativePath, str] = Field(default_factory=dict)
    cflags: tuple[str, ...] = ()
    cuda_cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    include_paths: tuple[str, ...] = ()
    with_cuda: bool
    arch_list: str

    @property
    def names_paths(self) -> bool:
        """Which another machine may not have."""
        flags = (*self.cflags, *self.cuda_cflags, *self.ldflags, *self.include_paths)
        return any("/" in flag for flag in flags)

    def write(self, folder: Path) -> list[Path]:
        """Write every file, and return the paths of the sources."""
        for name, text in (self.headers | self.sources).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        return [folder / name for name in self.sources]


class BuildOutcome(Frozen):
    library: Path | None = None
    error: BuildError | None = None
    obstacle: Flaw | None = None
    machine_fault: str | None = None
    declined: str | None = None
    """Why the fast build left it to the stock build."""
    binding_is_sound: bool = False
    """The fast build got as far as finding no error in the binding file."""
    cost: BuildCost | None = None

    def check_machine(self) -> Self:
        if self.machine_fault:
            raise MachineFaultError(self.machine_fault)
        return self
