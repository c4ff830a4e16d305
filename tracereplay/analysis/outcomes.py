"""What an attempt counts as in a comparison or a gate: a pass, a failure or an unknown."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from tracereplay.model.category import Category, Owner
from tracereplay.model.diagnosis import EMULATED, Diagnosis, TraceResult, Verdict
from tracereplay.model.machine import Machine
from tracereplay.model.options import Options
from tracereplay.model.trace import judges_correctness


class Release(Protocol):
    """The part of a run that is weighed."""

    options: Options
    machine: Machine | None
    results: tuple[TraceResult, ...]


@dataclass(frozen=True)
class Trust:
    """Whose word settles an attempt, beside a replay on a GPU."""

    recorded: bool = False
    emulated: bool = True

    def verdict(self, attempt: Diagnosis) -> Verdict:
        if self.takes_log(attempt):
            return Verdict(str(attempt.recorded))
        return Verdict.UNVERIFIED if self.rejects(attempt) else attempt.verdict

    def takes_log(self, attempt: Diagnosis) -> bool:
        if not self.recorded or attempt.verdict is not Verdict.UNVERIFIED or not attempt.recorded:
            return False
        # Of the lesser checks, only a failed compile settles anything.
        did_not_compile = attempt.recorded == "fail" and "compil" in (attempt.tool or "")
        if not (judges_correctness(attempt.tool) or did_not_compile):
            return False
        # A harness that timed out writes "fail", which says nothing of the kernel.
        return attempt.recorded == "pass" or all(
            finding.owner is not Owner.HARNESS for finding in attempt.findings
        )

    def rejects(self, attempt: Diagnosis) -> bool:
        return not self.emulated and is_emulated(attempt)


def is_emulated(attempt: Diagnosis) -> bool:
    """Code that needed a repair has failed by its text, wherever the repaired code then ran."""
    has_verdict = attempt.verdict is not Verdict.UNVERIFIED
    return has_verdict and attempt.device == EMULATED and attempt.repaired is None


def has_broken_problem(attempt: Diagnosis) -> bool:
    return any(finding.category is Category.PROBLEM_BROKEN for finding in attempt.findings)


@dataclass(frozen=True)
class Samples:
    """One release's final attempts at one problem."""

    attempts: tuple[Diagnosis, ...]
    verdicts: tuple[Verdict, ...]

    @classmethod
    def of(cls, results: Iterable[TraceResult], trust: Trust) -> "Samples":
        attempts = tuple(result.final for result in results)
        return cls(attempts, tuple(map(trust.verdict, attempts)))

    @property
    def least(self) -> float:
        """The share of passes if every unknown fails. An absent problem is one unknown."""
        return self.verdicts.count(Verdict.PASS) / len(self.verdicts) if self.verdicts else 0.0

    @property
    def most(self) -> float:
        return 1 - self.verdicts.count(Verdict.FAIL) / len(self.verdicts) if self.verdicts else 1.0

    @property
    def is_known(self) -> bool:
        return bool(self.verdicts) and Verdict.UNVERIFIED not in self.verdicts

    @property
    def is_broken(self) -> bool:
        return any(map(has_broken_problem, self.attempts))

    def having(self, verdict: Verdict) -> list[Diagnosis]:
        return [a for a, v in zip(self.attempts, self.verdicts, strict=True) if v is verdict]
