"""Replays experiments on this machine."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from tracereplay.build.cache import Cache, Shelf, key_of
from tracereplay.build.toolchain import discover
from tracereplay.emulator import UnsupportedError
from tracereplay.model.base import MachineFaultError
from tracereplay.model.category import Category
from tracereplay.model.evidence import Evidence, Experiment
from tracereplay.model.machine import Machine
from tracereplay.model.options import Options
from tracereplay.model.progress import Progress
from tracereplay.model.trace import Flaw
from tracereplay.replay.answers import AnswerBook, problem_of
from tracereplay.replay.budget import Budget, cores
from tracereplay.replay.builder import Builder
from tracereplay.replay.fingerprint import fingerprint
from tracereplay.replay.gpus import GpuPool
from tracereplay.replay.launcher import Launcher, ServerError
from tracereplay.replay.messages import CandidateJob, Job, Recorder, ReferenceJob
from tracereplay.replay.outfitter import Outfitter
from tracereplay.replay.scratch import require_room
from tracereplay.replay.session import Services, Session
from tracereplay.replay.site import Replayed
from tracereplay.replay.target import Target, choose_target
from tracereplay.replay.timing import Timer

Result = TypeVar("Result")

_LOADING_TOGETHER = 4
_FAULTS = (MachineFaultError, OSError)


class Station:
    def __init__(self, options: Options, progress: Progress) -> None:
        self._options, self.toolchain = options, discover()
        self.slots = options.jobs or cores()
        self.target = target = choose_target(options, self.toolchain)
        self._pool = GpuPool(target.gpus) if target.gpus else None
        self._cache = cache = Cache(options.cache_dir)
        self._builds = cache.shelf(Shelf.BUILDS)
        self._launcher = Launcher(self.toolchain, allow_uncontained=options.allow_uncontained)
        means = self._launcher, self.toolchain, cache, Budget()
        self._outfitter = Outfitter(*means, target.arch, progress)
        self.builder = Builder(*means, self._outfitter, options.build, target.emulated_arch)
        self._answer_book = AnswerBook(self._launcher, options.timeout, target.emulation)
        self._readying, self._lacks_emulator = threading.Lock(), False

    @cached_property
    def conditions(self) -> str:
        options = self._options
        packages = {path.name for entry in sys.path for path in Path(entry).glob("*.dist-info")}
        return key_of(
            fingerprint("build", "emulator", "model", "replay", "sandbox", "source", "worker"),
            *sorted(packages),
            self.target.kind,
            self.toolchain.model_dump_json(),
            sys.version,
            f"{options.build} {options.timeout} {options.timing}",
        )

    def machine(self) -> Machine:
        tools, layers = self.toolchain, self._launcher.layers
        return Machine(
            torch=tools.torch.version if tools.torch else None,
            nvcc=tools.toolkit.version if tools.toolkit else None,
            cxx=tools.cxx.version if tools.cxx else None,
            arch=self.target.arch,
            gpus=tuple(gpu.name for gpu in self.target.gpus),
            containment=None if layers is None else tuple(map(str, layers)),
        )

    def cancel(self) -> None:
        self._launcher.cancel()

    def close(self) -> None:
        self._launcher.close()

    def replay(self, experiment: Experiment) -> Replayed:
        with self._answer_book.open_at(problem_of(experiment)):
            try:
                evidence = self._twice(lambda alone: self._replay(experiment, alone=alone))
            except ServerError as error:
                return _unfinished(Category.MISSING_TOOL, f"torch could not be started: {error}")
            except _FAULTS as error:
                return _unfinished(Category.UNSUPPORTED, f"the replay was cut short twice: {error}")
        return Replayed(
            evidence=evidence,
            awaits_timing=self._deserves_timing(evidence),
            met_machine_fault=self._lacks_emulator,
        )

    def time(self, group: Mapping[Experiment, Evidence]) -> dict[Experiment, Replayed]:
        timed, met_fault = group, True
        with suppress(ServerError, *_FAULTS):
            timed, met_fault = self._twice(lambda _: self._time(group)), False
        return {
            experiment: Replayed(evidence=evidence, met_machine_fault=met_fault)
            for experiment, evidence in timed.items()
        }

    def _twice(self, work: Callable[[bool], Result]) -> Result:
        """Tries again after a fault of the machine. `work` is told whether it is the second try."""
        try:
            with suppress(*_FAULTS):
                return work(False)
            require_room(self._launcher.folder, self._cache.folder)
            return work(True)
        finally:
            # On a full disk, even a result that looks sound is not to be trusted.
            require_room(self._launcher.folder, self._cache.folder)

    def _deserves_timing(self, evidence: Evidence) -> bool:
        is_honest = all(each.category.is_remark for each in evidence.observations)
        passed = evidence.is_right and evidence.accepted_launches and is_honest
        return bool(passed and self._pool and self._options.timing)

    def _time(self, group: Mapping[Experiment, Evidence]) -> Mapping[Experiment, Evidence]:
        first = next(iter(group))
        problem = problem_of(first)
        assert problem

        def time_one(each: Experiment) -> Evidence:
            assert baseline
            job = self._candidate_job(each, None, folder)
            with self._timer(job, folder, job.builds) as timer:
                return timer.time_candidate(each, group[each], baseline)

        reference = ReferenceJob(problem=problem, emulation=self.target.emulation)
        with self._launcher.temporary_folder() as folder:
            with self._timer(reference, folder) as timer:
                baseline = timer.time_reference(first)
            if baseline is None:
                return group
            # They load side by side, and then take turns alone on the GPU.
            with ThreadPoolExecutor(_LOADING_TOGETHER) as pool:
                return dict(zip(group, pool.map(time_one, group), strict=True))

    @contextmanager
    def _timer(self, job: Job, folder: Path, *readable: Path) -> Iterator[Timer]:
        assert self._pool
        with (
            self._pool.lease(alone=False) as lease,
            self._launcher.worker(job, readable=readable, gpu=lease.gpu.id) as worker,
        ):
            yield Timer(worker, lease, self.builder, self._options.timeout, folder)

    def _replay(self, experiment: Experiment, *, alone: bool) -> Evidence:
        self._ready_emulator()
        evidence, wants_room = self._run_session(experiment, alone=alone)
        if wants_room and self._pool and not alone:
            evidence, _ = self._run_session(experiment, alone=True)
        stopped, reason = evidence.raised or evidence.death, self.target.why_not_run
        wanted_gpu = evidence.obstacle is None or evidence.obstacle.category is Category.NO_GPU
        if reason and wanted_gpu and not stopped:
            reached = "builds" if evidence.built else "loads" if evidence.loaded else "parses"
            message = f"it {reached}, but was not run: {reason.message}"
            obstacle = Flaw(category=reason.category, message=message)
            return evidence.model_copy(update={"obstacle": obstacle})
        return evidence

    def _ready_emulator(self) -> None:
        with self._readying:
            self._launcher.check_not_cancelled()
            try:
                if self.target.emulation and not self._launcher.emulator:
                    self._launcher.emulator = self._outfitter.emulator()
            except UnsupportedError as error:
                message = f"there is no GPU, and the emulator could not be compiled: {error}"
                reason = Flaw(category=Category.MISSING_TOOL, message=message)
                self.target = Target(self.target.arch, why_not_run=reason)
                self._lacks_emulator = True

    def _run_session(self, experiment: Experiment, *, alone: bool) -> tuple[Evidence, bool]:
        services = Services(self.builder, self._answer_book, self._options.timeout)
        recorder = self._outfitter.recorder() if self._pool else None
        with (
            self._launcher.temporary_folder() as inbox,
            self._launcher.temporary_folder() as outputs,
            self._pool.lease(alone=alone) if self._pool else nullcontext() as lease,
        ):
            job = self._candidate_job(experiment, recorder, inbox)
            readable = [job.builds, inbox, *([recorder.library] if recorder else [])]
            gpu = lease.gpu.id if lease else None
            with self._launcher.worker(job, readable=readable, gpu=gpu) as worker:
                session = Session(job, worker, services, lease, outputs)
                return session.run(), session.wants_room

    def _candidate_job(
        self, experiment: Experiment, recorder: Recorder | None, inbox: Path
    ) -> CandidateJob:
        return CandidateJob(
            experiment=experiment,
            has_device=self.target.why_not_run is None,
            emulation=self.target.emulation,
            arch=self.target.arch,
            recorder=recorder,
            builds=self._builds,
            inbox=inbox,
        )


def _unfinished(category: Category, message: str) -> Replayed:
    evidence = Evidence(obstacle=Flaw(category=category, message=message))
    return Replayed(evidence=evidence, met_machine_fault=True)
