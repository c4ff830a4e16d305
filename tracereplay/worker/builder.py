"""A build job. Torch plans the build, so the flags are those of the installed release."""

import os
from pathlib import Path
from unittest import mock

from torch.utils import cpp_extension

from tracereplay.build import stock
from tracereplay.build.request import BuildOutcome, BuildRequest
from tracereplay.model.evidence import BuildError
from tracereplay.replay.messages import BuildJob


def build(job: BuildJob) -> BuildOutcome:
    folder = Path.cwd()
    stock.prepare_environment(job.toolchain, job.request, folder)
    try:
        _write_build_file(job.request, folder)
    except (ValueError, RuntimeError, OSError) as error:
        return BuildOutcome(error=BuildError(step="configure", message=str(error)))
    return stock.build(job.request, folder)


def _write_build_file(request: BuildRequest, folder: Path) -> None:
    with mock.patch.multiple(
        cpp_extension, _run_ninja_build=mock.DEFAULT, _import_module_from_library=mock.DEFAULT
    ):
        cpp_extension.load(
            name=request.name,
            sources=list(map(os.fspath, request.write(folder))),
            extra_cflags=list(request.cflags),
            extra_cuda_cflags=list(request.cuda_cflags),
            extra_ldflags=list(request.ldflags),
            extra_include_paths=list(request.include_paths),
            build_directory=str(folder),
            with_cuda=request.with_cuda,
        )
