"""The choices that a user makes about a run."""

from enum import StrEnum
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError

from tracereplay.model.base import Frozen, UsageError, words


class Depth(StrEnum):
    STATIC = "static"
    BUILD = "build"
    RUN = "run"


class Attempts(StrEnum):
    FINAL = "final"
    ALL = "all"


class Device(StrEnum):
    AUTO = "auto"
    CUDA = "cuda"
    CPU = "cpu"


class BuildMethod(StrEnum):
    FAST = "fast"
    STOCK = "stock"


class Protocol(StrEnum):
    STANDARD = "standard"
    POPCORNBENCH = "popcornbench"
    KERNELBENCH = "kernelbench"


class Precision(StrEnum):
    FP32 = "fp32"
    FP16 = "fp16"
    BF16 = "bf16"


DEFAULT_TIMEOUT_S = 60.0
_DECIDING = words("depth attempts tool reference problems device protocol precision tolerance arch")


class Options(Frozen):
    depth: Depth = Depth.RUN
    attempts: Attempts = Attempts.FINAL
    tool: str | None = None
    reference: Path | None = None
    problems: Path | None = None
    device: Device = Device.AUTO
    protocol: Protocol | None = None
    precision: Precision | None = None
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    arch: str | None = None
    build: BuildMethod = BuildMethod.FAST
    ray: str | None = Field(default=None, min_length=1)
    jobs: int | None = Field(default=None, ge=1)
    timeout: float = Field(default=DEFAULT_TIMEOUT_S, gt=0, allow_inf_nan=False)
    cache_dir: Path | None = None
    timing: bool = True
    fresh: bool = False
    allow_uncontained: bool = False

    def asked_beyond(self, saved: "Options") -> list[str]:
        """The flags that were given, would change results, and are not those of a saved run."""
        usual = Options()
        return [
            f"--{name}"
            for name in sorted(_DECIDING)
            if getattr(self, name) not in (getattr(usual, name), getattr(saved, name))
        ]

    @classmethod
    def checked(cls, values: dict[str, object]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"{first['loc'][0]} {first['input']!r}: {first['msg']}") from error
