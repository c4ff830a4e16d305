"""Chooses what kernels are built for and run on."""

from dataclasses import dataclass

from tracereplay.build.toolchain import DEFAULT_ARCH, Toolchain, parse_arch, supports
from tracereplay.model.base import UsageError
from tracereplay.model.category import Category
from tracereplay.model.options import Depth, Device, Options
from tracereplay.model.trace import Flaw
from tracereplay.replay.gpus import Gpu, find_gpus, why_unusable
from tracereplay.replay.messages import TRIALS, Emulation

_EMULATED_BYTES, _EMULATED_INPUT_BYTES = 2 << 30, 256 << 20


@dataclass(frozen=True)
class Target:
    """Beside `arch`, exactly one field is set."""

    arch: str
    gpus: tuple[Gpu, ...] = ()
    emulation: Emulation | None = None
    why_not_run: Flaw | None = None

    @property
    def emulated_arch(self) -> str | None:
        return self.arch if self.emulation else None

    @property
    def kind(self) -> str:
        """Equal for machines whose results can stand in for each other."""
        where = self.why_not_run or self.emulation or self.gpus[0]
        return f"{self.arch} {where.model_dump_json(exclude={'id'})}"


def choose_target(options: Options, tools: Toolchain) -> Target:
    found = () if options.device is Device.CPU else find_gpus()
    no_gpu = why_unusable(found, tools)
    if no_gpu and options.device is Device.CUDA:
        raise UsageError(f"--device cuda: {no_gpu.message}")
    default_arch = found[0].arch if found else DEFAULT_ARCH
    arch = default_arch if options.arch is None else _checked_arch(options.arch, tools)
    if options.depth is Depth.BUILD:
        message = "--depth build stops before the run"
        return Target(arch, why_not_run=Flaw(category=Category.NOT_REPLAYED, message=message))
    if no_gpu is None:
        # Only those like the first, since all run the same builds.
        return Target(arch, gpus=tuple(gpu for gpu in found if gpu.name == found[0].name))
    if lack := tools.lack(with_cuda=True):
        message = f"no GPU is in use, and emulating one needs {lack.what}: {lack.mend}"
        return Target(arch, why_not_run=Flaw(category=no_gpu.category, message=message))
    emulation = Emulation(
        arch=arch,
        budget_s=options.timeout / TRIALS,
        memory_bytes=_EMULATED_BYTES,
        input_bytes=_EMULATED_INPUT_BYTES,
    )
    return Target(arch, emulation=emulation)


def _checked_arch(asked: str, tools: Toolchain) -> str:
    arch = parse_arch(asked)
    if tools.toolkit and not supports(tools.toolkit, arch):
        raise UsageError(f"--arch {asked}: nvcc {tools.toolkit.version} cannot build for it")
    return arch
