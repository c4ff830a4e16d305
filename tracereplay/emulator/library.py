"""Builds the C++ in runtime/ into a library that stands in for the CUDA runtime."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from tracereplay.build import stock
from tracereplay.build.toolchain import Toolchain
from tracereplay.emulator import UnsupportedError

LIBRARY = "emulator.so"
_SOURCES = Path(__file__).parent / "runtime"
_FLAGS = (
    *("-std=c++20", "-fPIC", "-fvisibility=hidden", "-fwrapv", "-pipe"),
    # Contraction would change results. The other two only let loops use vector instructions.
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
)
_HOT = ("access", "collectives", "integers", "reals", "scheduler")
_VECTOR_FEATURES = ("avx2", "fma", "bmi2")
_WORK_WITHOUT_A_GPU = ("cudaGetErrorString", "cudaGetErrorName")


def recipe() -> list[str]:
    """All that the library is made from, beside the toolchain."""
    return [*_flags(), *(path.read_text(encoding="utf-8") for path in sorted(_SOURCES.iterdir()))]


def make(toolchain: Toolchain, folder: Path, jobs: int, group: int) -> None:
    """`group` is the process group that the compilers join."""
    assert toolchain.cxx
    assert toolchain.toolkit
    cxx = str(toolchain.cxx.path)
    headers = [folder, toolchain.toolkit.home / "include", *toolchain.include_folders]
    (folder / "runtime_calls.inc").write_text(
        "".join(f"GAP({call})\n" for call in _runtime_calls(toolchain, folder))
    )

    def compile_one(source: Path) -> str:
        level = "-O2" if source.stem in _HOT else "-O1" if source.stem == "memory" else "-O0"
        includes = [f"-I{path}" for path in headers]
        _run([cxx, *_flags(), level, *includes, "-c", str(source)], folder, group)
        return f"{source.stem}.o"

    with ThreadPoolExecutor(jobs) as pool:
        objects = list(pool.map(compile_one, sorted(_SOURCES.glob("*.cpp"))))
    # Under the driver's name, so that PyTorch finds this when it looks for the driver.
    _run([cxx, "-shared", "-Wl,-soname,libcuda.so.1", *objects, "-o", LIBRARY], folder, group)
    for name in objects:
        (folder / name).unlink()


@cache
def _flags() -> tuple[str, ...]:
    """Not -march=native: a cache may be restored on another machine."""
    features = set(Path("/proc/cpuinfo").read_text().split())
    usable = [f"-m{name}" for name in _VECTOR_FEATURES if name in features]
    return *_FLAGS, *usable, "-ftree-vectorize", "-fvect-cost-model=dynamic"


def _runtime_calls(toolchain: Toolchain, folder: Path) -> list[str]:
    runtime = next((p for p in toolchain.libraries if p.name.startswith("libcudart.")), None)
    if runtime is None:
        raise UnsupportedError("libcudart is not installed")
    listing = _run(["nm", "--dynamic", "--defined-only", str(runtime)], folder)
    calls = re.findall(r" T (cuda\w+|__cudaLaunch\w+)", listing)
    return sorted(set(calls) - set(_WORK_WITHOUT_A_GPU))


def _run(command: list[str], folder: Path, process_group: int | None = None) -> str:
    done = stock.run(command, folder, process_group)
    if done.returncode:
        errors = [line for line in done.stdout.splitlines() if "error" in line]
        raise UnsupportedError(errors[0] if errors else done.stdout[-300:])
    return done.stdout
