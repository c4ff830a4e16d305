"""The one-off set-up of the fast build: two precompiled headers and the binding runtime."""

import re
from enum import StrEnum
from functools import cache
from pathlib import Path

from tracereplay.build.fast import DeclinedError
from tracereplay.build.fast.plan import Commands
from tracereplay.build.request import BuildRequest
from tracereplay.build.stock import run
from tracereplay.model.base import Frozen, words
from tracereplay.source.cpp import IDENTIFIER

INCLUDE = Path(__file__).parent / "include"
_SHADOWED = words(
    "torch/extension.h torch/torch.h torch/all.h torch/python.h torch/library.h torch/script.h "
    "torch/csrc/autograd/variable.h torch/csrc/autograd/generated/variable_factories.h "
    "ATen/ATen.h ATen/Functions.h ATen/NativeFunctions.h ATen/Context.h ATen/TensorUtils.h "
    "ATen/DeviceGuard.h pybind11/pybind11.h pybind11/stl.h"
)
_OPERATOR_CALL = re.compile(r"\b(?:(at|torch)\s*::\s*)?(\w+)\s*\(")
_FACTORY = re.compile(r"^inline at::Tensor (\w+)\(.*?^}\n", re.MULTILINE | re.DOTALL)


class Part(StrEnum):
    FULL = "full"
    """All of torch/extension.h. Parsing against it is nearly free, and decides what is valid."""
    THIN = "thin"
    """Just enough of torch to generate code from."""
    RUNTIME = "runtime"


class Flags(Frozen):
    cxx: tuple[str, ...]
    """The stock compiler command for a source with no flags of its own."""
    nvcc_macros: tuple[str, ...]
    """What torch defines for .cu files only."""


class Kit(Flags):
    folders: dict[Part, Path]

    @property
    def standard(self) -> str:
        return next(flag for flag in self.cxx if flag.startswith("-std="))

    @property
    def full_flags(self) -> list[str]:
        return _use(self.folders[Part.FULL] / "full.h")

    @property
    def thin_flags(self) -> list[str]:
        folder = self.folders[Part.THIN]
        return [f"-I{folder / 'shadows'}", *self.nvcc_macros, *_use(folder / "thin.h")]

    @property
    def runtime(self) -> Path:
        return self.folders[Part.RUNTIME] / "runtime.o"

    def is_known_to_nvcc(self, name: str) -> bool:
        """Whether the headers that nvcc includes unasked so much as mention it."""
        return name in _text(self.folders[Part.THIN] / "nvcc_words.txt").split()


def _use(header: Path) -> list[str]:
    return ["-Werror=invalid-pch", "-include", str(header)]


def recipe() -> list[str]:
    """All of ours that the kit is made from."""
    sources = [
        Path(__file__),
        *(INCLUDE / name for name in ("thin.h", "binding.h", "binding_runtime.cpp")),
    ]
    return [str(INCLUDE), *(path.read_text(encoding="utf-8") for path in sources)]


def sample_request(arch: str) -> BuildRequest:
    """Torch's plan for this gives the flags that the kit is made with."""
    return BuildRequest(
        name="kit", sources={"main.cpp": "", "cuda.cu": ""}, with_cuda=True, arch_list=arch
    )


def make(part: Part, commands: Commands, out: Path) -> None:
    # Without the last flag, g++ emits every unused static function of the headers at -O0.
    cxx = [flag for flag in commands.cxx if not flag.startswith("-DTORCH_EXTENSION_NAME")] + [
        "-ftoplevel-reorder"
    ]
    macros = [flag for flag in commands.nvcc if flag.startswith("-D__CUDA")]
    out.mkdir()
    (out / "flags.json").write_text(
        Flags(cxx=tuple(cxx), nvcc_macros=tuple(macros)).model_dump_json()
    )
    if part is Part.FULL:
        (out / "full.h").write_text("#include <torch/extension.h>\n")
        _run([*cxx, "-x", "c++-header", "full.h", "-o", "full.h.gch"], out)
    elif part is Part.THIN:
        for name in _SHADOWED:
            (out / "shadows" / name).parent.mkdir(parents=True, exist_ok=True)
            (out / "shadows" / name).touch()
        (out / "thin.h").write_text(f'#include "{INCLUDE / "thin.h"}"\n')
        _run([*cxx, "-Ishadows", *macros, "-x", "c++-header", "thin.h", "-o", "thin.h.gch"], out)
        listing = ["-E", "-Xcompiler=-dD", "-x", "cu", "-include", "cuda_bf16.h", "/dev/null"]
        words = set(IDENTIFIER.findall(_run([commands.nvcc[0], *listing], out)))
        (out / "nvcc_words.txt").write_text("\n".join(sorted(words)))
    else:
        source = str(INCLUDE / "binding_runtime.cpp")
        _run([*cxx, "-fvisibility=hidden", "-c", source, "-o", "runtime.o"], out)


def assemble(folders: dict[Part, Path]) -> Kit:
    flags = Flags.model_validate_json((folders[Part.FULL] / "flags.json").read_bytes())
    return Kit(folders=folders, cxx=flags.cxx, nvcc_macros=flags.nvcc_macros)


def _run(command: list[str], folder: Path) -> str:
    done = run(command, folder)
    if done.returncode:
        raise DeclinedError(f"its set-up failed: {done.stdout.strip()[-300:]}")
    return done.stdout


def operators_for(code: str, torch_include: Path) -> str:
    """What the thin header lacks of the operators that `code` calls, from torch's own headers."""
    is_opened = bool(re.search(r"using\s+namespace\s+(at|torch)\b", code))
    called = {name for namespace, name in _OPERATOR_CALL.findall(code) if namespace or is_opened}
    # Functions.h adds overloads to a few operators; half an overload set could change a meaning.
    called -= set(
        re.findall(
            r"^inline [^(]*?(\w+)\(", _text(torch_include / "ATen/Functions.h"), re.MULTILINE
        )
    )
    headers = {f"ATen/ops/{re.sub(r'(_outf?|_symint|_)$', '', name)}.h" for name in called}
    includes = [
        f"#include <{header}>\n" for header in sorted(headers) if (torch_include / header).is_file()
    ]
    source = _text(torch_include / "torch/csrc/autograd/generated/variable_factories.h")
    factories = [factory[0] for factory in _FACTORY.finditer(source) if factory[1] in called]
    return "".join([*includes, "namespace torch {\n", *factories, "}\n"])


@cache
def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")
