"""Two releases, problem by problem: the change in pass rate, and where the points went."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

from tracereplay.analysis.outcomes import Release, Samples, Trust
from tracereplay.analysis.paired import Estimate
from tracereplay.analysis.problems import Groups, by_problem
from tracereplay.model.category import Owner
from tracereplay.model.diagnosis import Diagnosis, Verdict

if TYPE_CHECKING:
    from pandas import DataFrame

_EXAMPLES = 3
_CAUSES = {
    "category": "string",
    "owner": "string",
    "verdict": "string",
    "old": "float64",
    "new": "float64",
    "change": "float64",
    "examples": "string",
}
_PROBLEMS = {
    "problem": "string",
    "status": "string",
    "old": "Float64",
    "new": "Float64",
    "change": "Float64",
    "category": "string",
    "trace": "string",
}
_STATUSES = ("lost", "won", "unknown", "only old", "only new", "broken", "same")

Cause = tuple[str, str | None, str]
"""Category, owner and verdict."""


@dataclass(frozen=True)
class Pair:
    problem: str
    old: Samples
    new: Samples

    @property
    def status(self) -> str:
        if self.old.is_broken or self.new.is_broken:
            return "broken"
        if not (self.old.attempts and self.new.attempts):
            return "only old" if self.old.attempts else "only new"
        if self.new.most < self.old.least - 1e-9:
            return "lost"
        if self.new.least > self.old.most + 1e-9:
            return "won"
        return "same" if self.old.is_known and self.new.is_known else "unknown"


class Comparison:
    """Rates are means over the problems that both releases tried, of their share of passes."""

    def __init__(self, old: Release, new: Release, trust: Trust) -> None:
        self.old, self.new, self.trust = old, new, trust
        self._groups = before, after = by_problem(old.results, new.results)
        self._all = [
            Pair(name, *(Samples.of(side.get(name, ()), trust) for side in (before, after)))
            for name in before | after
        ]
        self.pairs = [pair for pair in self._all if not (pair.old.is_broken or pair.new.is_broken)]
        self.shared = [pair for pair in self.pairs if pair.old.attempts and pair.new.attempts]

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.shared)} problems: {self.change * 100:+.1f} points>"

    @property
    def first_problems(self) -> list[str]:
        """One of each release, under the name by which it is paired."""
        return [next(iter(groups)) for groups in self._groups]

    @property
    def old_rate(self) -> float:
        return fmean([pair.old.least for pair in self.shared] or [0])

    @property
    def new_rate(self) -> float:
        return fmean([pair.new.least for pair in self.shared] or [0])

    @property
    def change(self) -> float:
        return self.observed.change

    @cached_property
    def observed(self) -> Estimate:
        """Of the passes that are known."""
        return _estimate(self.shared, lambda pair: pair.new.least - pair.old.least)

    @cached_property
    def at_best(self) -> Estimate:
        """With every unknown resolved for the new release."""
        return _estimate(self.pairs, lambda pair: pair.new.most - pair.old.least)

    @cached_property
    def at_worst(self) -> Estimate:
        return _estimate(self.pairs, lambda pair: pair.new.least - pair.old.most)

    @cached_property
    def statuses(self) -> Counter[str]:
        return Counter(pair.status for pair in self._all)

    @property
    def has_unknowns(self) -> bool:
        return not all(pair.old.is_known and pair.new.is_known for pair in self.pairs)

    @cached_property
    def causes(self) -> "DataFrame":
        """The share of the points that each cause took. `change` sums to the pass rate's."""
        from tracereplay.analysis.frames import frame

        return frame(self.cause_rows, _CAUSES)

    @cached_property
    def problems(self) -> "DataFrame":
        """A row per problem, the lost ones first."""
        from tracereplay.analysis.frames import frame

        rows = map(_problem_row, self._all)
        return frame(sorted(rows, key=lambda row: _STATUSES.index(row["status"])), _PROBLEMS)

    @cached_property
    def cause_rows(self) -> list[dict[str, Any]]:
        shares: dict[Cause, dict[str, float]] = {}
        # An example shows the change: a problem that has the cause on one side only.
        examples: dict[tuple[Cause, str], list[str]] = {}
        for pair in self.shared:
            sides = {"old": list(_causes(pair.old)), "new": list(_causes(pair.new))}
            for side, other in (("old", "new"), ("new", "old")):
                elsewhere = Counter(cause for cause, _ in sides[other])
                for cause, attempt in sides[side]:
                    share = shares.setdefault(cause, {"old": 0.0, "new": 0.0})
                    share[side] += 1 / len(getattr(pair, side).attempts) / len(self.shared)
                    elsewhere[cause] -= 1
                    if elsewhere[cause] < 0:
                        examples.setdefault((cause, side), []).append(attempt.trace)
        rows = []
        for cause, share in shares.items():
            change = round(share["old"] - share["new"], 12)
            traces = examples.get((cause, "old" if change > 0 else "new"), [])
            rows.append(
                dict(zip(("category", "owner", "verdict"), cause, strict=True))
                | share
                | {"change": change, "examples": ", ".join(list(dict.fromkeys(traces))[:_EXAMPLES])}
            )
        return sorted(rows, key=lambda row: (row["change"], row["category"]))

    @cached_property
    def warnings(self) -> list[str]:
        """The conditions that differ, and so could be behind a change."""
        old, new = _conditions(self.old), _conditions(self.new)
        found = [
            f"the runs differ in {name}: {old[name]} against {new[name]}"
            for name in old
            if old[name] and new[name] and old[name] != new[name]
        ]
        if (unpaired := len(self.pairs) - len(self.shared)) > len(self.shared):
            found.append(
                f"{unpaired:,} of {len(self.pairs):,} problems are in only one of the runs"
            )
        for label in ("reference", "protocol", "precision"):
            field = "reference_sha256" if label == "reference" else label
            if names := _differing(field, *self._groups):
                more = f" and {len(names) - 1} more" if len(names) > 1 else ""
                found.append(f"the runs differ in the {label} of {names[0]}{more}")
        return found


def _estimate(pairs: list[Pair], difference: Callable[[Pair], float]) -> Estimate:
    counts = {len(side.attempts) or 1 for pair in pairs for side in (pair.old, pair.new)}
    return Estimate.of([round(difference(pair), 12) for pair in pairs], math.lcm(*counts))


def _causes(samples: Samples) -> Iterator[tuple[Cause, Diagnosis]]:
    for attempt, verdict in zip(samples.attempts, samples.verdicts, strict=True):
        if verdict is Verdict.PASS:
            continue
        if verdict is attempt.verdict or (verdict is Verdict.FAIL and attempt.owner is Owner.AGENT):
            yield (str(attempt.category), str(attempt.owner), verdict.value), attempt
        else:
            label = "(recorded as failing)" if verdict is Verdict.FAIL else "(emulated)"
            yield (label, None, verdict.value), attempt


def _problem_row(pair: Pair) -> dict[str, Any]:
    old, new = (side.least if side.attempts else None for side in (pair.old, pair.new))
    status = pair.status
    causes = [*_causes(pair.new), *_causes(pair.old)][:: -1 if status == "won" else 1]
    if status == "unknown":
        causes = [each for each in causes if each[0][2] == Verdict.UNVERIFIED]
    return {
        "problem": pair.problem,
        "status": status,
        "old": old,
        "new": new,
        "change": None if old is None or new is None else new - old,
        "category": causes[0][0][0] if causes else None,
        "trace": (causes[0][1] if causes else (pair.new.attempts or pair.old.attempts)[0]).trace,
    }


def _conditions(release: Release) -> dict[str, str | None]:
    devices = sorted({each for result in release.results if (each := result.final.device)})
    machine, tolerance = release.machine, release.options.tolerance
    return {
        "depth": release.options.depth,
        "device": ", ".join(devices),
        "torch": machine.torch if machine else None,
        "nvcc": machine.nvcc if machine else None,
        "g++": machine.cxx if machine else None,
        "architecture": machine.arch if machine else None,
        "tolerance": "the default" if tolerance is None else f"{tolerance:g}",
    }


def _differing(field: str, old: Groups, new: Groups) -> list[str]:
    def values(groups: Groups, name: str) -> set[object]:
        return {getattr(result, field) for result in groups.get(name, ())} - {None}

    return [
        name
        for name in old
        if (before := values(old, name)) and (after := values(new, name)) and before != after
    ]
