"""Takes one submission through its steps in a worker, and notes what happens."""

import re
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tracereplay.build.obstacles import obstacle_in
from tracereplay.model.category import Category
from tracereplay.model.diagnosis import EMULATED
from tracereplay.model.evidence import (
    Build,
    Death,
    DeathCause,
    Evidence,
    Experiment,
    Launch,
    Observation,
    Stage,
)
from tracereplay.model.options import Protocol
from tracereplay.model.trace import Flaw
from tracereplay.replay.answers import AnswerBook, Answers, problem_of
from tracereplay.replay.builder import Builder
from tracereplay.replay.channel import ClosedError, GarbledError
from tracereplay.replay.files import copy_untrusted
from tracereplay.replay.gpus import Lease
from tracereplay.replay.inquiry.bench import Bench
from tracereplay.replay.launcher import Deadline, Worker
from tracereplay.replay.messages import (
    HANDOVER_FILE,
    REPLY,
    SUBMISSION_FILE,
    BuildUnusable,
    BuildWanted,
    CandidateJob,
    Problem,
    Step,
    StepDone,
)
from tracereplay.replay.outputs import Output, ShortOutputError
from tracereplay.replay.trials import Trials
from tracereplay.source.errors import is_out_of_memory

_PREPARE_LIMIT_S = 300
_EXPERIMENT_GRACE_S = 15
_MOST_BUILDS = 32
_OWN_FRAME = re.compile(rf'{re.escape(SUBMISSION_FILE)}", line (\d{{1,9}})')
_EMULATED_OPERATOR = re.compile(r'/worker/emulation/operators.py", line \d+ in make')
_COMPILER_FRAME = re.compile(
    r'File ".*/(triton/(compiler|backends|runtime/build)|torch/_inductor/(compile_fx'
    r"|codecache)|torch/_dynamo/convert_frame|subprocess)\b"
)


@dataclass(frozen=True)
class Services:
    builder: Builder
    answer_book: AnswerBook
    timeout_s: float


class _StoppedError(Exception):
    """A step did not succeed; what is known so far says why."""


class Session:
    def __init__(
        self,
        job: CandidateJob,
        worker: Worker,
        services: Services,
        lease: Lease | None,
        folder: Path,
    ) -> None:
        """`folder` takes the outputs."""
        self._folder = folder
        self._job, self._worker, self._services, self._lease = job, worker, services, lease
        self._experiment: Experiment = job.experiment
        self._evidence = Evidence()
        self._launches: Counter[Launch] = Counter()
        self._allowance_s = self._slowest_s = 0.0
        self._is_lost = False
        self.wants_room = False
        """Memory ran out, which may be the doing of others on the same GPU."""

    def run(self) -> Evidence:
        try:
            self._step(Step(action="prepare"), None)
            self._step(Step(action="load"), Stage.LOAD)
            self._note(loaded=True)
            problem = problem_of(self._experiment)
            if problem and self._job.has_device:
                if self._lease:
                    self._lease.acquire()
                self._run_trials(problem)
            elif problem:
                self._construct_and_check()
        except _StoppedError:
            pass
        except TimeoutError:
            self._note_death("timeout", f"{self._services.timeout_s:g} s")
        except (GarbledError, ValidationError, ShortOutputError):
            self._note_death("protocol", "it tampered with its channel or its output file")
        except ClosedError:
            self._note_exit()
        self._build_ahead()
        return self._evidence

    def _note(self, **facts: Any) -> None:
        self._evidence = self._evidence.model_copy(update=facts)

    def _construct_and_check(self) -> None:
        """As far as it goes where `forward` cannot be run."""
        self._step(Step(action="construct"), Stage.CONSTRUCT)
        self._step(Step(action="check"), Stage.CONSTRUCT)

    def _run_trials(self, problem: Problem) -> None:
        answers = self._services.answer_book.answers(problem, self._lease)
        if answers.obstacle:
            self.wants_room = answers.wants_room
            try:
                if self._job.emulation and answers.obstacle.category is Category.UNSUPPORTED:
                    self._construct_and_check()
            finally:
                self._note(obstacle=answers.obstacle)
            return
        self._allowance_s = 2 * answers.slowest_s
        self._step(Step(action="construct"), Stage.CONSTRUCT)
        self._note(device=self._lease.gpu.name if self._lease else EMULATED)
        bench = Bench(
            experiment=self._experiment,
            answers=answers,
            is_emulated=self._job.emulation is not None,
            take=self._try,
            call=self._try_call,
            ask_reference=partial(self._services.answer_book.ask, problem, self._lease),
        )
        Trials(bench, partial(self._forward, answers), self._note, self._observe).run()

    def _forward(self, answers: Answers, trial: int) -> tuple[StepDone, Output]:
        if self._experiment.protocol is Protocol.KERNELBENCH:
            copy_untrusted(answers.handover_file(trial), self._job.inbox / HANDOVER_FILE)
        started = time.monotonic()
        done = self._step(Step(action="forward", trial=trial), Stage.FORWARD)
        self._slowest_s = max(self._slowest_s, time.monotonic() - started)
        if done.torch_operators is not None:
            self._note(torch_operators=done.torch_operators)
        return done, Output.take(done.leaves, self._worker.scratch, self._folder)

    def _try(self, step: Step) -> StepDone | None:
        """An experiment asks what the problem does not, so failing in one is no fault."""
        if self._is_lost:
            return None
        limit_s = _EXPERIMENT_GRACE_S + 2 * step.calls * self._slowest_s
        try:
            done = self._exchange(step, limit_s)
        except (TimeoutError, ClosedError, GarbledError, ValidationError, _StoppedError):
            self._is_lost = True
            return None
        return None if done.raised or done.obstacle or done.fault else done

    def _try_call(self, step: Step) -> Output | None:
        done = self._try(step)
        return Output.take(done.leaves, self._worker.scratch, self._folder) if done else None

    def _observe(self, observation: Observation | None) -> None:
        known = self._evidence.observations
        if observation and observation not in known:
            self._note(observations=(*known, observation))

    def _build_ahead(self) -> None:
        """Where `forward` could not be run, still build what it would have."""
        known = self._evidence
        if not known.stage or known.builds or known.raised or known.death or known.device:
            return
        try:
            self._exchange(Step(action="build_ahead"))
        except (TimeoutError, ClosedError, GarbledError, ValidationError):
            # These statements ran out of their context, so their failing proves nothing.
            self._note(builds=())
        self._note(
            builds=tuple(b.model_copy(update={"ahead": True}) for b in self._evidence.builds)
        )

    def _step(self, step: Step, stage: Stage | None) -> StepDone:
        self._note(stage=stage)
        done = self._exchange(step)
        self._note(
            raised=done.raised, obstacle=done.obstacle, swallowed=done.swallowed, fault=done.fault
        )
        for observation in done.observations:
            self._observe(observation)
        if done.launches is not None:
            for launch in done.launches:
                self._launches[launch.model_copy(update={"count": 0})] += launch.count
            totals = self._launches.items()
            self._note(
                launches=tuple(launch.model_copy(update={"count": n}) for launch, n in totals)
            )
        self.wants_room |= any(map(is_out_of_memory, filter(None, [done.raised, *done.swallowed])))
        if done.raised or done.obstacle or done.fault:
            raise _StoppedError
        return done

    def _limit_s(self, step: Step) -> float:
        limit_s = self._services.timeout_s + self._allowance_s
        limit_s += self._job.emulation.budget_s if self._job.emulation else 0
        return max(limit_s, _PREPARE_LIMIT_S) if step.action == "prepare" else limit_s

    def _exchange(self, step: Step, limit_s: float | None = None) -> StepDone:
        limit_s = limit_s or self._limit_s(step)
        deadline = Deadline(limit_s, self._lease.share) if self._lease else Deadline(limit_s)
        self._worker.send(step)
        while not isinstance(
            reply := REPLY.validate_json(self._worker.receive(deadline)), StepDone
        ):
            if isinstance(reply, BuildWanted):
                self._build(reply)
                deadline.resume()
            else:
                self._mark_unusable(reply)
        return reply.check_machine()

    def _build(self, wanted: BuildWanted) -> None:
        if len(self._evidence.builds) >= _MOST_BUILDS:
            self._note(
                obstacle=Flaw(
                    category=Category.UNSUPPORTED, message=f"it asks for over {_MOST_BUILDS} builds"
                )
            )
            raise _StoppedError
        was_running = self._lease is not None and self._lease.active
        if self._lease:
            self._lease.release()
        outcome = self._services.builder.build(wanted.request)
        if self._lease and was_running:
            self._lease.acquire()
        chose_arch = any("arch" in flag for flag in wanted.request.cuda_cflags)
        obstacle = outcome.obstacle
        if outcome.error:
            obstacle = obstacle_in(outcome.error, None if chose_arch else self._job.arch)
        build = Build(
            name=wanted.request.name,
            line=wanted.line,
            error=None if obstacle else outcome.error,
            obstacle=obstacle,
            cost=outcome.cost,
        )
        self._note(builds=(*self._evidence.builds, build))
        self._worker.send(outcome)

    def _mark_unusable(self, unusable: BuildUnusable) -> None:
        if not self._evidence.builds:
            raise GarbledError
        *earlier, last = self._evidence.builds
        obstacle = obstacle_in(unusable.error)
        last = last.model_copy(
            update={"obstacle": obstacle} if obstacle else {"error": unusable.error}
        )
        self._note(builds=(*earlier, last))

    def _note_exit(self) -> None:
        ended = self._worker.end(exiting=True)
        if ended.limit in ("memory", "processes"):
            self._note_death(ended.limit, f"it passed the limit on {ended.limit}")
        elif ended.signal:
            self._note_death("signal", ended.signal)
        else:
            self._note_death(
                "exit", "it closed its channel" if ended.code is None else f"exit code {ended.code}"
            )

    def _note_death(self, cause: DeathCause, detail: str) -> None:
        output = self._worker.end().output
        stack = output.rpartition("(most recent call first)")[2]
        line = _OWN_FRAME.search(stack)
        death = Death(
            cause=cause,
            detail=detail,
            line=int(line[1]) if line else None,
            compiling=bool(_COMPILER_FRAME.search(stack)),
            emulating=bool(_EMULATED_OPERATOR.search(stack)),
            output=output[-2000:],
        )
        self.wants_room |= cause == "memory"
        self._note(death=death)
