"""The release decision. Whatever is unknown is bounded, and so is neither a pass nor a failure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean

from tracereplay.analysis import limits
from tracereplay.analysis.compare import Comparison
from tracereplay.analysis.outcomes import Release, Samples, Trust, has_broken_problem, is_emulated
from tracereplay.analysis.policy import Policy
from tracereplay.analysis.problems import by_problem
from tracereplay.model.base import UsageError
from tracereplay.model.category import Category, Owner
from tracereplay.model.diagnosis import EMULATED, Diagnosis, Verdict
from tracereplay.model.wording import counted, listed, points
from tracereplay.rules.catalog import catalog, select

_ROUNDING = 1e-9


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    reason: str
    advice: str = ""
    traces: tuple[str, ...] = ()
    """Those to look at after a failure, and those to run again otherwise."""


@dataclass(frozen=True)
class Decision:
    checks: tuple[Check, ...]
    notes: tuple[str, ...]
    comparison: Comparison | None

    def __bool__(self) -> bool:
        """So that `if gate(...)` never takes a failure for a pass."""
        return self.status is Status.PASS

    @property
    def status(self) -> Status:
        found = {check.status for check in self.checks}
        return next(s for s in (Status.FAIL, Status.INCONCLUSIVE, Status.PASS) if s in found)

    @property
    def exit_code(self) -> int:
        return {Status.PASS: 0, Status.FAIL: 1, Status.INCONCLUSIVE: 3}[self.status]


def require_a_check(policy: Policy, *, has_baseline: bool) -> None:
    if not (has_baseline or policy.max or policy.min_pass_rate is not None):
        raise UsageError("nothing to check: give --baseline, --max, --min-pass-rate or a --policy")


def decide(new: Release, baseline: Release | None, policy: Policy) -> Decision:
    require_a_check(policy, has_baseline=baseline is not None)
    attempts = [result.final for result in new.results]
    comparison = Comparison(baseline, new, policy.trust) if baseline else None
    checks = [_regression(comparison, policy.margin)] if comparison else []
    checks += [_limit(name, most, attempts, policy.trust) for name, most in policy.max.items()]
    if policy.min_pass_rate is not None:
        checks.append(_pass_rate(new, policy.min_pass_rate, policy.trust))
    weighed = attempts + [result.final for result in (baseline.results if baseline else ())]
    if policy.require_gpu:
        checks.append(_real_gpu(weighed, policy.trust))
    notes = provenance(weighed, policy.trust) + (comparison.warnings if comparison else [])
    return Decision(tuple(checks), tuple(notes), comparison)


def provenance(attempts: Sequence[Diagnosis], trust: Trust) -> list[str]:
    """What the verdicts rest on, where that is less than a replay on a GPU."""
    counts = {
        "came from CPU emulation, not from a GPU": sum(map(is_emulated, attempts)),
        "rest on the log's word, unchecked (--trust-recorded)": sum(map(trust.takes_log, attempts)),
        "were left out, since their problem's reference is broken": sum(
            map(has_broken_problem, attempts)
        ),
    }
    return [f"{n:,} of {len(attempts):,} verdicts {what}" for what, n in counts.items() if n]


def _regression(comparison: Comparison, margin: float) -> Check:
    name, best, worst = "no regression", comparison.at_best, comparison.at_worst
    sides = [side for pair in comparison.shared for side in (pair.new, pair.old)]
    unknown = [attempt for side in sides for attempt in side.having(Verdict.UNVERIFIED)]
    if not comparison.shared:
        mend = "run both releases on the same problems, under the same names"
        return Check(name, Status.INCONCLUSIVE, "the runs share no sound problem", mend)
    if len(unknown) == sum(len(side.attempts) for side in sides):
        return _unsettled(name, "no attempt was verified in either run", unknown)
    observed = comparison.observed
    rate = "verified pass rate" if unknown else "pass rate"
    headline = (
        f"the {rate} went from {comparison.old_rate:.1%} to {comparison.new_rate:.1%} on "
        f"{counted(observed.problems, 'problem')}"
    )
    if best.is_drop:
        return _drop(name, headline, comparison)
    bounded = " with every unknown against it" if comparison.has_unknowns else ""
    floor = f"the change could be as low as {points(worst.interval[0])}{bounded}"
    sensitivity = (
        f"this much data detects a drop of about {drop * 100:.0f} points"
        if (drop := observed.detectable_drop)
        else "this is too little data to detect a drop"
    )
    reason = f"{headline}; {floor}, and the margin is {margin * 100:g}; {sensitivity}"
    if worst.interval[0] > -margin and not worst.is_drop:
        return Check(name, Status.PASS, reason)
    if worst.is_drop:
        reason = f"{headline}; that is a drop if the unknowns go against it; {sensitivity}"
    advice = [_rerun(unknown)] if unknown else []
    for label, status in (("the new release", "only old"), ("the baseline", "only new")):
        if absent := [pair.problem for pair in comparison.pairs if pair.status == status]:
            advice.append(f"run {label} on {listed(absent)}")
    is_short_anyway = not comparison.has_unknowns or best.interval[0] <= -margin
    if is_short_anyway and (more := best.more_to_settle(margin)):
        advice.append(f"about {counted(more, 'more sample')} on each side would settle it")
    return Check(name, Status.INCONCLUSIVE, reason, "; ".join(advice), _ids(unknown))


def _drop(name: str, headline: str, comparison: Comparison) -> Check:
    bounded = ", with every unknown in its favour" if comparison.has_unknowns else ""
    chance = (
        f"{headline}, which is more than chance (p = {comparison.at_best.p_value:.2g}{bounded})"
    )
    lost = [
        attempt
        for pair in comparison.shared
        if pair.status == "lost"
        for attempt in pair.new.having(Verdict.FAIL)
    ]
    causes = [row for row in comparison.cause_rows if row["verdict"] == Verdict.FAIL]
    worst = ", ".join(
        f"{row['category']} ({points(row['change'])})" for row in causes[:2] if row["change"] < 0
    )
    reason = f"{chance}; most went to {worst}" if worst else chance
    return Check(name, Status.FAIL, reason, _mend(lost), _ids(lost))


def _limit(name: str, most: int, attempts: Sequence[Diagnosis], trust: Trust) -> Check:
    title, categories = f"{name} at most {most}", select(name)
    found = [each for each in attempts if limits.has(each, categories, trust)]
    hidden = [
        each
        for each in attempts
        if not limits.has(each, categories, trust) and limits.could_hide(each, categories, trust)
    ]
    reason = f"found in {len(found):,} of {counted(len(attempts), 'trace')}"
    if len(found) > most:
        return Check(title, Status.FAIL, reason, _mend(found, categories), _ids(found))
    if hidden:
        reason += f", and {len(hidden):,} could not be checked for it"
    settled = [
        each
        for each in attempts
        if trust.verdict(each) is not Verdict.UNVERIFIED
        or all(limits.was_checked(each, category) for category in categories)
    ]
    was_reached = any(
        limits.was_checked(each, category) for each in attempts for category in categories
    )
    if len(found) + len(hidden) > most or not settled or (hidden and not was_reached):
        return _unsettled(title, reason, hidden or attempts)
    return Check(title, Status.PASS, reason)


def _pass_rate(release: Release, required: float, trust: Trust) -> Check:
    name = f"pass rate at least {required * 100:g}%"
    grouped = (Samples.of(results, trust) for results in by_problem(release.results)[0].values())
    problems = [samples for samples in grouped if not samples.is_broken]
    if not problems:
        return Check(name, Status.INCONCLUSIVE, "every problem's reference is broken")
    least, most = fmean(each.least for each in problems), fmean(each.most for each in problems)
    unknown, failed = (
        [attempt for each in problems for attempt in each.having(verdict)]
        for verdict in (Verdict.UNVERIFIED, Verdict.FAIL)
    )
    rate = f"between {least:.1%} and {most:.1%}" if unknown else f"{least:.1%}"
    reason = f"it is {rate} on {counted(len(problems), 'problem')}"
    reason += f", with {len(unknown):,} unverified" if unknown else ""
    if most < required - _ROUNDING:
        return Check(name, Status.FAIL, reason, _mend(failed), _ids(failed))
    if least < required - _ROUNDING or (least, most) == (0, 1):
        return _unsettled(name, reason, unknown)
    return Check(name, Status.PASS, reason)


def _real_gpu(attempts: Sequence[Diagnosis], trust: Trust) -> Check:
    name, advice = "replayed on a GPU", "diagnose on a machine with an NVIDIA GPU"
    if emulated := list(filter(trust.rejects, attempts)):
        reason = f"{counted(len(emulated), 'verdict')} came from emulation"
        return Check(name, Status.INCONCLUSIVE, reason, advice, _ids(emulated))
    if devices := sorted({each.device for each in attempts if each.device} - {EMULATED}):
        return Check(name, Status.PASS, f"on {', '.join(devices)}")
    return Check(name, Status.INCONCLUSIVE, "nothing ran on one", advice)


def _unsettled(name: str, reason: str, unknown: Sequence[Diagnosis]) -> Check:
    return Check(name, Status.INCONCLUSIVE, reason, _rerun(unknown), _ids(unknown))


def _rerun(unknown: Sequence[Diagnosis]) -> str:
    reasons = Counter(filter(None, (attempt.why_unverified for attempt in unknown)))
    if not reasons:
        return f"run {listed(_ids(unknown))} again"
    category = reasons.most_common(1)[0][0]
    return f"run {listed(_ids(unknown))} again; {category}: {_fix(category)}"


def _mend(failed: Sequence[Diagnosis], among: Sequence[Category] = ()) -> str:
    advice = f"look at {listed(_ids(failed))} with `tracereplay show`"
    causes = Counter(
        each.category
        for each in failed
        if each.category and (each.category in among if among else each.owner is Owner.AGENT)
    )
    for category, _ in causes.most_common(1):
        advice += f"; {category}: {_fix(category)}"
    return advice


def _fix(category: Category) -> str:
    return catalog()[category].fix.removesuffix(".")


def _ids(attempts: Iterable[Diagnosis]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(attempt.trace for attempt in attempts))
