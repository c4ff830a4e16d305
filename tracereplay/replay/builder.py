"""Builds what submissions ask for: contained, once per content, and within the machine's memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from tracereplay.build.cache import Cache, Shelf, key_of
from tracereplay.build.device_code import DEVICE_CODE_FILE
from tracereplay.build.fast import DeclinedError
from tracereplay.build.obstacles import obstacle_in
from tracereplay.build.request import BuildOutcome, BuildRequest
from tracereplay.build.toolchain import Toolchain
from tracereplay.model.category import Category
from tracereplay.model.evidence import BuildCost
from tracereplay.model.options import BuildMethod
from tracereplay.model.trace import Flaw
from tracereplay.replay.budget import Budget
from tracereplay.replay.channel import ClosedError, GarbledError
from tracereplay.replay.files import copy_untrusted
from tracereplay.replay.fingerprint import fingerprint
from tracereplay.replay.launcher import Deadline, Launcher, Worker
from tracereplay.replay.messages import BuildJob
from tracereplay.replay.outfitter import Outfitter
from tracereplay.source.errors import machine_fault_in

_LIBRARY, _OUTCOME = "extension.so", "outcome.json"
_TIME_LIMIT_S = 1800
_FAST_BYTES, _STOCK_BYTES = 3 << 29, 4 << 30


Parcel = dict[str, bytes]
"""A cache entry's files, by name."""


@dataclass(frozen=True)
class Builder:
    launcher: Launcher
    toolchain: Toolchain
    cache: Cache
    budget: Budget
    outfitter: Outfitter
    method: BuildMethod
    emulated_arch: str | None
    elsewhere: Callable[[BuildRequest], Parcel | None] = lambda _: None
    """Has another machine build, if one can."""

    def build(self, request: BuildRequest) -> BuildOutcome:
        if lack := self.toolchain.lack(with_cuda=request.with_cuda):
            return _obstacle(Category.MISSING_TOOL, f"building needs {lack.what}: {lack.mend}")
        key = self._key(request)
        with self.cache.lock(Shelf.BUILDS, key):
            if entry := self.cache.find(Shelf.BUILDS, key):
                return _cached(entry)
            if parcel := self.elsewhere(request):
                return _cached(self.cache.publish(Shelf.BUILDS, key, partial(_unpack, parcel)))
            job = BuildJob(
                request=request, toolchain=self.toolchain, emulated_arch=self.emulated_arch
            )
            if self.method is BuildMethod.STOCK:
                return self._run(job, key, BuildOutcome())
            try:
                fast = self._run(
                    job.model_copy(update={"kit": self.outfitter.kit()}), key, BuildOutcome()
                )
            except DeclinedError as reason:
                fast = BuildOutcome(declined=str(reason))
            if fast.declined is None:
                return fast
            return self._run(
                job.model_copy(update={"binding_is_sound": fast.binding_is_sound}), key, fast
            )

    def parcel(self, request: BuildRequest) -> Parcel | None:
        """For another machine. None if this one lacks something, as the other may not."""
        self.build(request)
        entry = self.cache.find(Shelf.BUILDS, self._key(request))
        return {path.name: path.read_bytes() for path in entry.iterdir()} if entry else None

    def _key(self, request: BuildRequest) -> str:
        inputs = self.method, self.toolchain.model_dump_json(), request.model_dump_json()
        return key_of(fingerprint("build", "source"), self.emulated_arch or "", *inputs)

    def _run(self, job: BuildJob, key: str, before: BuildOutcome) -> BuildOutcome:
        """`before` is the fast build's outcome, where it declined."""
        readable = list(job.kit.folders.values()) if job.kit else []
        with (
            self.budget.reserve(_FAST_BYTES if job.kit else _STOCK_BYTES),
            self.launcher.worker(job, readable=readable) as worker,
        ):
            outcome = _await_outcome(worker)
            if job.kit and outcome.obstacle:
                outcome = BuildOutcome(declined=outcome.obstacle.message)
            ended = worker.end(exiting=True)
            cost = BuildCost(
                method=BuildMethod.FAST if job.kit else BuildMethod.STOCK,
                declined=before.declined,
                cpu_s=round(ended.cpu_s + (before.cost.cpu_s if before.cost else 0), 2),
                peak_bytes=ended.peak_bytes,
            )
            outcome = outcome.model_copy(update={"cost": cost})
            # What the machine lacks today it may have tomorrow, so that is never cached.
            lacking = obstacle_in(outcome.error) if outcome.error else None
            if lacking and lacking.category is Category.MISSING_TOOL:
                return BuildOutcome(obstacle=lacking, cost=cost)
            if outcome.obstacle or outcome.declined:
                return outcome
            return self._publish(key, outcome, worker.scratch / f"{job.request.name}.so")

    def _publish(self, key: str, outcome: BuildOutcome, library: Path) -> BuildOutcome:
        def fill(draft: Path) -> None:
            (draft / _OUTCOME).write_text(
                outcome.model_dump_json(exclude={"library"}), encoding="utf-8"
            )
            if outcome.error is None:
                copy_untrusted(library, draft / _LIBRARY)
                if self.emulated_arch:
                    copy_untrusted(library.with_name(DEVICE_CODE_FILE), draft / DEVICE_CODE_FILE)

        try:
            return _cached(self.cache.publish(Shelf.BUILDS, key, fill))
        except OSError as error:
            if machine_fault_in(str(error)):
                raise
            return _obstacle(
                Category.UNSUPPORTED, f"the build could not be cached: {error.strerror}"
            )


def _await_outcome(worker: Worker) -> BuildOutcome:
    try:
        return BuildOutcome.model_validate_json(
            worker.receive(Deadline(_TIME_LIMIT_S))
        ).check_machine()
    except TimeoutError:
        return _obstacle(Category.UNSUPPORTED, f"the build took over {_TIME_LIMIT_S} s")
    except (ClosedError, GarbledError, ValidationError):
        ended = worker.end(exiting=True)
        cause = (
            f"it passed the limit on {ended.limit}" if ended.limit else ended.output.strip()[-300:]
        )
        return _obstacle(Category.UNSUPPORTED, f"the build was cut short: {cause}")


def _unpack(parcel: Parcel, draft: Path) -> None:
    for name in parcel.keys() & {_OUTCOME, _LIBRARY, DEVICE_CODE_FILE}:
        (draft / name).write_bytes(parcel[name])


def _cached(entry: Path) -> BuildOutcome:
    outcome = BuildOutcome.model_validate_json((entry / _OUTCOME).read_bytes())
    return outcome if outcome.error else outcome.model_copy(update={"library": entry / _LIBRARY})


def _obstacle(category: Category, message: str) -> BuildOutcome:
    return BuildOutcome(obstacle=Flaw(category=category, message=message))
