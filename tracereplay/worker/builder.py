"""A build job. Torch plans the build, so the flags are those of the installed release."""

import os
from pathlib import Path
from unittest import mock

from torch.utils import cpp_extension

from tracereplay.build import device_code, stock
from tracereplay.build.fast import DeclinedError, kit
from tracereplay.build.fast import build as fast
from tracereplay.build.fast.plan import read_commands
from tracereplay.build.request import BuildOutcome, BuildRequest
from tracereplay.model.base import MachineFaultError
from tracereplay.model.evidence import BuildError
from tracereplay.replay.messages import KIT_FOLDER, BuildJob, KitJob
from tracereplay.source.errors import machine_fault_in


def outcome_of(job: BuildJob | KitJob) -> BuildOutcome:
    try:
        return _build(job) if isinstance(job, BuildJob) else _make_kit(job)
    except MachineFaultError as fault:
        return BuildOutcome(machine_fault=str(fault))


def _build(job: BuildJob) -> BuildOutcome:
    folder = Path.cwd()
    stock.prepare_environment(job.toolchain, job.request, folder)
    try:
        _write_build_file(job.request, folder)
    except (ValueError, RuntimeError, OSError, AssertionError) as error:
        if fault := machine_fault_in(str(error)):
            return BuildOutcome(machine_fault=fault)
        return BuildOutcome(error=BuildError(step="configure", message=str(error)))
    if job.emulated_arch:
        device_code.ask_nvcc_to_keep(folder)
    if job.kit:
        outcome = fast.build(job.request, job.kit, job.toolchain, folder)
    else:
        outcome = stock.build(job.request, folder, binding_is_sound=job.binding_is_sound)
    if job.emulated_arch and outcome.library:
        device_code.collect(job.request, job.emulated_arch, folder)
    return outcome


def _make_kit(job: KitJob) -> BuildOutcome:
    folder, request = Path.cwd(), kit.sample_request(job.arch)
    stock.prepare_environment(job.toolchain, request, folder)
    _write_build_file(request, folder)
    try:
        kit.make(job.part, read_commands(folder), folder / KIT_FOLDER)
    except DeclinedError as reason:
        return BuildOutcome(declined=str(reason))
    return BuildOutcome()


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
