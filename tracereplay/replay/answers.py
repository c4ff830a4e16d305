"""Runs each problem's reference once, in a process of its own, and keeps its answers on disk."""

import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from tracereplay.model.category import Category
from tracereplay.model.evidence import Experiment
from tracereplay.model.options import Protocol
from tracereplay.model.trace import Flaw
from tracereplay.replay.channel import ClosedError, GarbledError
from tracereplay.replay.gpus import Lease
from tracereplay.replay.launcher import Deadline, Launcher, Worker
from tracereplay.replay.messages import (
    HANDOVER_FILE,
    TRIALS,
    Emulation,
    Problem,
    ReferenceJob,
    Step,
    StepDone,
)
from tracereplay.replay.outputs import Output, ShortOutputError
from tracereplay.replay.scratch import remove_folder
from tracereplay.source.errors import is_out_of_memory, obstacle_behind

# The limit is for submissions. A slow reference is no fault, and making its inputs takes time too.
_TIMEOUT_FACTOR = 3
_BREAKDOWNS = (ClosedError, GarbledError, ValidationError, ShortOutputError)
NEGATED_CALL = Step(action="call", new_model=True, negated=True)


def problem_of(experiment: Experiment) -> Problem | None:
    if experiment.reference is None:
        return None
    return Problem(
        reference=experiment.reference, protocol=experiment.protocol, precision=experiment.precision
    )


@dataclass(frozen=True)
class Answers:
    folder: Path
    outputs: tuple[Output, ...] = ()
    steps: tuple[StepDone, ...] = ()
    """Like the outputs, one for each trial."""
    negated: Output | None = None
    """The answer to NEGATED_CALL, if it has one."""
    slowest_s: float = 0.0
    obstacle: Flaw | None = None
    wants_room: bool = False
    """It ran out of memory or disk, which it may not when run alone."""

    @property
    def first(self) -> StepDone:
        return self.steps[0]

    def handover_file(self, trial: int) -> Path:
        return self.folder / f"{trial}.pt"


@dataclass
class _Page:
    """What is known of one problem."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    answers: Answers | None = None
    asked: dict[tuple[Step, ...], list[Output]] = field(default_factory=dict)


class AnswerBook:
    def __init__(self, launcher: Launcher, timeout_s: float, emulation: Emulation | None) -> None:
        self._launcher, self._emulation = launcher, emulation
        self._limit_s = timeout_s * (1 if emulation else _TIMEOUT_FACTOR)
        self._lock = threading.Lock()
        self._pages: dict[Problem | None, _Page] = {}
        self._latest: Problem | None = None

    @contextmanager
    def open_at(self, problem: Problem | None) -> Iterator[None]:
        """Outputs can be gigabytes. They go once nobody uses them and a later problem has begun."""
        with self._lock:
            page, self._latest = self._pages.setdefault(problem, _Page()), problem
            page.users += 1
        self._drop_unused()
        try:
            yield
        finally:
            with self._lock:
                page.users -= 1
            self._drop_unused()

    def answers(self, problem: Problem, lease: Lease | None) -> Answers:
        page = self._pages[problem]
        with page.lock:
            answers = page.answers or self._compute(problem, lease)
            if not answers.wants_room or lease is None or lease.alone:
                page.answers = answers
            return answers

    def ask(self, problem: Problem, lease: Lease | None, steps: tuple[Step, ...]) -> list[Output]:
        """Further outputs of a reference that has given its answers; none if a step fails."""
        page = self._pages[problem]
        with page.lock:
            assert page.answers
            if steps not in page.asked:
                with self._worker(problem, lease) as worker:
                    all_steps = (Step(action="construct"), *steps)
                    page.asked[steps] = self._try(worker, all_steps, page.answers.folder, lease)
            return page.asked[steps]

    def _drop_unused(self) -> None:
        with self._lock:
            unused = [p for p, page in self._pages.items() if not page.users and p != self._latest]
            pages = [self._pages.pop(problem) for problem in unused]
        for page in pages:
            if page.answers:
                remove_folder(page.answers.folder)

    def _worker(self, problem: Problem, lease: Lease | None) -> AbstractContextManager[Worker]:
        job = ReferenceJob(problem=problem, emulation=self._emulation)
        return self._launcher.worker(job, gpu=lease.gpu.id if lease else None)

    def _take(self, worker: Worker, step: Step, lease: Lease | None) -> StepDone:
        worker.send(step)
        deadline = Deadline(self._limit_s, lease.share) if lease else Deadline(self._limit_s)
        return StepDone.model_validate_json(worker.receive(deadline)).check_machine()

    def _try(
        self, worker: Worker, steps: Iterable[Step], folder: Path, lease: Lease | None
    ) -> list[Output]:
        outputs = []
        try:
            for step in steps:
                done = self._take(worker, step, lease)
                if done.raised or done.obstacle:
                    return []
                if step.action == "call":
                    outputs.append(Output.take(done.leaves, worker.scratch, folder))
        except (TimeoutError, *_BREAKDOWNS):
            return []
        return outputs

    def _compute(self, problem: Problem, lease: Lease | None) -> Answers:
        folder, answers = self._launcher.new_folder(), None
        try:
            return (answers := self._run(problem, Answers(folder), lease))
        finally:
            if answers is None or answers.obstacle:
                remove_folder(folder)

    def _run(self, problem: Problem, empty: Answers, lease: Lease | None) -> Answers:
        # What is slow or crashes on the CPU may be sound on a GPU.
        blamed = Category.UNSUPPORTED if self._emulation else Category.PROBLEM_BROKEN
        with self._worker(problem, lease) as worker:
            try:
                return self._collect(worker, problem, empty, lease)
            except TimeoutError:
                message = (
                    f"the reference did not finish a trial in {self._limit_s:g} s; raise --timeout"
                )
                return _failed(empty, blamed, message)
            except _BREAKDOWNS:
                ended = worker.end(exiting=True)
                if ended.limit:
                    return _failed(
                        empty,
                        Category.UNSUPPORTED,
                        f"the reference passed the limit on {ended.limit}",
                        wants_room=True,
                    )
                how = ended.signal or f"exit code {ended.code}"
                return _failed(empty, blamed, f"the reference crashed ({how})")

    def _collect(
        self, worker: Worker, problem: Problem, answers: Answers, lease: Lease | None
    ) -> Answers:
        outputs, steps, slowest_s = [], [], 0.0
        for step in [
            Step(action="construct"),
            *(Step(action="forward", trial=n) for n in range(TRIALS)),
        ]:
            started = time.monotonic()
            done = self._take(worker, step, lease)
            slowest_s = max(slowest_s, time.monotonic() - started)
            if done.obstacle:
                return Answers(answers.folder, obstacle=done.obstacle)
            if raised := done.raised:
                if is_out_of_memory(raised):
                    return _failed(
                        answers,
                        Category.UNSUPPORTED,
                        "the reference does not fit on this GPU",
                        wants_room=True,
                    )
                message = f"the reference raised {raised.type}: {raised.message}"
                obstacle = obstacle_behind(raised) or Flaw(
                    category=Category.PROBLEM_BROKEN, message=message
                )
                return Answers(answers.folder, obstacle=obstacle)
            if step.action == "forward":
                steps.append(done)
                outputs.append(Output.take(done.leaves, worker.scratch, answers.folder))
                if problem.protocol is Protocol.KERNELBENCH:
                    shutil.move(worker.scratch / HANDOVER_FILE, answers.handover_file(step.trial))
        if not outputs[0].holds_a_number:
            message = "the reference returns no number, or only NaN"
            return _failed(answers, Category.PROBLEM_BROKEN, message)
        paths = [leaf.path for leaf in outputs[0].leaves]
        if problem.protocol is Protocol.KERNELBENCH and paths != ["output"]:
            message = (
                "the reference returns several values, which the kernelbench protocol cannot "
                "compare"
            )
            return _failed(answers, Category.PROBLEM_BROKEN, message)
        negated = next(iter(self._try(worker, [NEGATED_CALL], answers.folder, lease)), None)
        return Answers(answers.folder, tuple(outputs), tuple(steps), negated, slowest_s)


def _failed(
    answers: Answers, category: Category, message: str, *, wants_room: bool = False
) -> Answers:
    return Answers(
        answers.folder, obstacle=Flaw(category=category, message=message), wants_room=wants_room
    )
