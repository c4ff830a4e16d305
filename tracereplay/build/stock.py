"""The stock build: torch's own build.ninja, run by ninja."""

import os
import signal
import subprocess
from pathlib import Path

from tracereplay.build.diagnostics import first_error
from tracereplay.build.request import BuildOutcome, BuildRequest
from tracereplay.build.toolchain import Toolchain
from tracereplay.model.base import MachineFaultError
from tracereplay.model.evidence import BuildError
from tracereplay.source.errors import machine_fault_in

# As Python reports the signal, and as a shell does.
_KILLED = {code for n in (signal.SIGKILL, signal.SIGTERM, signal.SIGXFSZ) for code in (-n, 128 + n)}


def prepare_environment(toolchain: Toolchain, request: BuildRequest, folder: Path) -> None:
    """Make NVIDIA's wheels look like the rest of a full toolkit."""
    os.environ["TORCH_CUDA_ARCH_LIST"] = request.arch_list
    if not request.with_cuda:
        return
    # The wheels hold libcublas.so.13, but the linker looks for libcublas.so.
    links = folder / ".libraries"
    links.mkdir()
    for library in toolchain.libraries:
        link = links / (library.name.partition(".so.")[0] + ".so")
        if not link.is_symlink():
            link.symlink_to(library)
    stubs = [toolchain.toolkit.home / "lib64/stubs"] if toolchain.toolkit else []
    os.environ["LIBRARY_PATH"] = os.pathsep.join(map(str, [links, *stubs]))
    os.environ["CPLUS_INCLUDE_PATH"] = os.pathsep.join(map(str, toolchain.include_folders))


def build(request: BuildRequest, folder: Path, *, binding_is_sound: bool) -> BuildOutcome:
    """One file at a time, and the binding file first unless it is known to have no error.

    So the first error is always the same one, and a failing build stops at it.
    """
    bindings = [f"{Path(name).stem}.o" for name in request.sources if not _is_cuda(name)]
    kernels = [
        f"{Path(name).stem}.cuda.o"
        for name in request.sources
        if _is_cuda(name) and request.with_cuda
    ]
    for targets in [*([target] for target in (kernels if binding_is_sound else bindings)), []]:
        done = run(["ninja", "-j1", *targets], folder)
        if done.returncode:
            return failure(done.stdout, request)
    return BuildOutcome(library=folder / f"{request.name}.so")


def _is_cuda(name: str) -> bool:
    return name.endswith((".cu", ".cuh"))


def run(
    command: list[str], folder: Path, process_group: int | None = None
) -> subprocess.CompletedProcess[str]:
    """Raises MachineFaultError where a failure is not the code's."""
    done = subprocess.run(
        command,
        cwd=folder,
        process_group=process_group,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode in _KILLED:
        raise MachineFaultError(f"{Path(command[0]).name} was killed")
    if done.returncode and (fault := machine_fault_in(done.stdout)):
        raise MachineFaultError(fault)
    return done


def failure(output: str, request: BuildRequest) -> BuildOutcome:
    error = first_error(output, request.headers | request.sources)
    lines = [
        line for line in output.splitlines() if line.strip() and not line.startswith("ninja: ")
    ]
    last_words = lines[-1][-300:] if lines else "the build failed without a word"
    return BuildOutcome(
        error=error or BuildError(step="compile", message=last_words, log=output[-4000:])
    )
