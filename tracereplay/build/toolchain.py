"""Finds torch, nvcc, g++ and ninja, without importing torch."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tracereplay.model.base import Frozen, UsageError

DEFAULT_ARCH = "9.0"
_LIKELY_CUDA = "13.0"
_ARCH = re.compile(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)([af]?)")
_PROBE_TIMEOUT_S = 30


class Lack(Frozen):
    what: str
    mend: str


class Torch(Frozen):
    folder: Path
    version: str
    cuda: str | None


class Toolkit(Frozen):
    home: Path
    version: str


class Compiler(Frozen):
    path: Path
    version: str


class Toolchain(Frozen):
    torch: Torch | None
    toolkit: Toolkit | None
    cxx: Compiler | None
    ninja: Path | None
    python_headers: Path | None
    wheel_folders: tuple[Path, ...]
    """NVIDIA's wheels, which carry the headers and libraries that a lean toolkit lacks."""

    def lacks(self) -> dict[str, Lack]:
        """What is missing for a CUDA build, by tool."""
        cuda = (self.torch and self.torch.cuda) or _LIKELY_CUDA
        needs = {
            "torch": (
                self.torch and self.torch.cuda,
                "a CUDA build of torch",
                "pip install --force-reinstall torch",
            ),
            "g++": (self.cxx, "g++", "apt install g++"),
            "Python's headers": (self.python_headers, "Python.h", "apt install python3-dev"),
            "ninja": (self.ninja, "ninja", "pip install ninja"),
            "nvcc": (
                self.toolkit,
                f"nvcc for CUDA {cuda}",
                f"pip install 'cuda-toolkit[nvcc,cccl]=={cuda}.*'",
            ),
        }
        return {
            name: Lack(what=what, mend=mend)
            for name, (found, what, mend) in needs.items()
            if not found
        }

    def lack(self, *, with_cuda: bool) -> Lack | None:
        """The first thing missing for one build."""
        needless = () if with_cuda else ("torch", "nvcc")
        return next((lack for name, lack in self.lacks().items() if name not in needless), None)

    @property
    def cupti(self) -> Path | None:
        return next((path for path in self.libraries if path.name.startswith("libcupti.")), None)

    @property
    def include_folders(self) -> list[Path]:
        return [
            folder / "include" for folder in self.wheel_folders if (folder / "include").is_dir()
        ]

    @property
    def libraries(self) -> list[Path]:
        """The wheels' come first: those are the ones that torch loads."""
        folders = [folder / "lib" for folder in self.wheel_folders]
        if self.toolkit:
            folders += [self.toolkit.home / "lib64", self.toolkit.home / "extras/CUPTI/lib64"]
        return [path for folder in folders for path in sorted(folder.glob("lib*.so.*"))]

    @property
    def folders(self) -> list[Path]:
        """What a contained process must see to use these tools."""
        programs = [self.ninja, self.cxx.path if self.cxx else None]
        folders = [path for program in programs if program for path in _installation_of(program)]
        return folders + list(self.wheel_folders) + ([self.toolkit.home] if self.toolkit else [])


def _installation_of(program: Path) -> list[Path]:
    """Not the whole prefix: for a program in ~/bin, that is the home folder."""
    prefix = program.resolve().parent.parent
    parts = [prefix / name for name in ("bin", "lib", "lib64", "libexec", "include")]
    return [program, *parts, *prefix.glob("*-linux-gnu")]


@cache
def discover() -> Toolchain:
    torch = _find_torch()
    wheels = _wheel_folders()
    headers = Path(sysconfig.get_path("include", scheme="posix_prefix"))
    # A virtual environment need not be active for its own programs to be found.
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    ninja = shutil.which("ninja", path=search_path)
    return Toolchain(
        torch=torch,
        toolkit=_find_toolkit(wheels, torch.cuda if torch else None),
        cxx=_find_cxx(),
        ninja=Path(ninja) if ninja else None,
        python_headers=headers if (headers / "Python.h").exists() else None,
        wheel_folders=wheels,
    )


def parse_arch(text: str) -> str:
    """`sm_90`, `90` and `9.0` all give `9.0`, the form that torch takes."""
    match = _ARCH.fullmatch(text.strip().lower())
    if match is None:
        raise UsageError(f"--arch {text}: expected a compute capability such as 9.0 or sm_90a")
    return f"{match[1]}.{match[2]}{match[3]}"


def supports(toolkit: Toolkit, arch: str) -> bool:
    listed = _output_of(toolkit.home / "bin/nvcc", "--list-gpu-code").split()
    return "sm_" + arch.rstrip("af").replace(".", "") in listed


def _find_torch() -> Torch | None:
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    folder = Path(spec.origin).parent
    text = (folder / "version.py").read_text()
    values = dict(re.findall(r"""^(\w+)[^=\n]*= *['"]([^'"]+)['"]""", text, re.MULTILINE))
    return Torch(folder=folder, version=values["__version__"], cuda=values.get("cuda"))


def _wheel_folders() -> tuple[Path, ...]:
    roots = dict.fromkeys(Path(entry, "nvidia").absolute() for entry in sys.path if entry)
    return tuple(path for root in roots for path in sorted(root.glob("*")) if path.is_dir())


def _find_toolkit(wheels: tuple[Path, ...], torch_cuda: str | None) -> Toolkit | None:
    """The first of torch's major release: another's runtime cannot share a process with torch's."""
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    programs = [Path(home, "bin/nvcc") for home in homes if home]
    programs += [Path(found) for found in [shutil.which("nvcc")] if found]
    programs += [home / "bin/nvcc" for home in (Path("/usr/local/cuda"), *wheels)]
    for program in programs:
        toolkit = _inspect_nvcc(program) if program.is_file() else None
        major = toolkit.version.partition(".")[0] if toolkit else None
        if toolkit and (torch_cuda is None or major == torch_cuda.partition(".")[0]):
            return toolkit
    return None


def _inspect_nvcc(program: Path) -> Toolkit | None:
    version = re.search(r"\bV(\d+\.\d+\.\d+)", _output_of(program, "--version"))
    # The program on the PATH may be a wrapper; a dry run tells where the real one lives.
    folder = re.search(
        r"_HERE_=(.+)", _output_of(program, "--dryrun", "-E", "-x", "cu", os.devnull)
    )
    if version is None:
        return None
    binaries = Path(folder[1]) if folder else program.resolve().parent
    return Toolkit(home=binaries.resolve().parent, version=version[1])


def _find_cxx() -> Compiler | None:
    names = filter(None, (os.environ.get("CXX"), "g++", "c++"))
    found = next(filter(None, map(shutil.which, names)), None)
    version = _output_of(Path(found), "--version").partition("\n")[0] if found else ""
    return Compiler(path=Path(found).absolute(), version=version) if found and version else None


def _output_of(program: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            [program, *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_TIMEOUT_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout + done.stderr
