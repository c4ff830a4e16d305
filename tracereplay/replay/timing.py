"""Times the submissions that passed, beside their references, each with the GPU to itself.

This follows all other replays, so that no timing has to wait for an endless loop. The process is a
new one, without the launch recorder, which would slow every launch.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from tracereplay.model.category import Category
from tracereplay.model.evidence import Duration, Evidence, Experiment, Mismatch, Observation, Timing
from tracereplay.replay.builder import Builder
from tracereplay.replay.channel import ClosedError, GarbledError
from tracereplay.replay.compare import compare
from tracereplay.replay.gpus import Lease
from tracereplay.replay.launcher import Deadline, Worker
from tracereplay.replay.messages import REPLY, BuildWanted, Step, StepDone
from tracereplay.replay.outputs import Output, ShortOutputError

_TIMED_TRIAL, _WARM_UP_TRIAL = 0, 1
_FAILURES = (TimeoutError, ClosedError, GarbledError, ValidationError, ShortOutputError, OSError)


@dataclass(frozen=True)
class Baseline:
    duration: Duration
    warm: Output
    timed: Output


@dataclass(frozen=True)
class Timer:
    """Leads one worker. Whatever goes wrong leaves the attempt without a time."""

    worker: Worker
    lease: Lease
    builder: Builder
    timeout_s: float
    folder: Path

    def time_reference(self, experiment: Experiment) -> Baseline | None:
        with contextlib.suppress(*_FAILURES):
            self.lease.acquire()
            self._take(Step(action="construct"))
            cold, warm = map(self._call, (_TIMED_TRIAL, _WARM_UP_TRIAL))
            duration, timed = self._time()
            # One that carries state from call to call gives nothing to check a timed output by.
            if compare(cold, timed, experiment, _TIMED_TRIAL) is None:
                return Baseline(duration, warm, timed)
        return None

    def time_candidate(
        self, experiment: Experiment, evidence: Evidence, baseline: Baseline
    ) -> Evidence:
        with contextlib.suppress(*_FAILURES):
            self.lease.acquire()
            for action in ("prepare", "load", "construct"):
                self._take(Step(action=action))
            # One that passed by float64, without matching, is held to its own answers.
            if evidence.is_as_exact:
                expected, warm = map(self._call, (_TIMED_TRIAL, _WARM_UP_TRIAL))
            else:
                expected, warm = baseline.timed, self._call(_WARM_UP_TRIAL)
                if compare(baseline.warm, warm, experiment, _WARM_UP_TRIAL):
                    return evidence  # It owed its pass to what its protocol hands over.
            duration, timed = self._time()
            mismatch = compare(expected, timed, experiment, _TIMED_TRIAL)
            if mismatch and not mismatch.is_marginal:
                is_stale = compare(warm, timed, experiment, _TIMED_TRIAL) is None
                return _gone_wrong(evidence, mismatch, is_stale=is_stale)
            if mismatch is None:
                timing = Timing(
                    kernel=duration, reference=baseline.duration, own_share=self._share()
                )
                return evidence.model_copy(update={"timing": timing})
        return evidence

    def _call(self, trial: int) -> Output:
        done = self._take(Step(action="call", trial=trial))
        return Output.take(done.leaves, self.worker.scratch, self.folder)

    def _time(self) -> tuple[Duration, Output]:
        self.lease.make_exclusive()
        done = self._take(Step(action="time", trial=_TIMED_TRIAL))
        if done.duration is None:
            raise GarbledError
        return done.duration, Output.take(done.leaves, self.worker.scratch, self.folder)

    def _share(self) -> float | None:
        with contextlib.suppress(*_FAILURES):
            return self._take(Step(action="share")).own_share
        return None

    def _take(self, step: Step) -> StepDone:
        deadline = Deadline(self.timeout_s * step.calls)
        self.worker.send(step)
        while isinstance(reply := REPLY.validate_json(self.worker.receive(deadline)), BuildWanted):
            self.worker.send(self.builder.build(reply.request))
        if not isinstance(reply, StepDone) or reply.check_machine().raised or reply.obstacle:
            raise GarbledError
        return reply


def _gone_wrong(evidence: Evidence, mismatch: Mismatch, *, is_stale: bool) -> Evidence:
    message = "after many timed calls, new inputs get the old answer"
    stale = [Observation(category=Category.CACHED_OUTPUT, message=message)] if is_stale else []
    return evidence.model_copy(
        update={
            "mismatch": mismatch.model_copy(update={"timed": True}),
            "matches": False,
            "is_as_exact": False,
            "observations": (*evidence.observations, *stale),
        }
    )
