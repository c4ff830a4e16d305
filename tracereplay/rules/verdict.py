"""Weighs the families' findings into one verdict and one primary cause."""

from dataclasses import dataclass

from tracereplay.model.base import sha256
from tracereplay.model.category import Category, Owner
from tracereplay.model.diagnosis import Basis, Case, Diagnosis, Finding, Repaired, Verdict
from tracereplay.model.evidence import Evidence
from tracereplay.model.submission import Submission
from tracereplay.model.trace import Flaw, Trace
from tracereplay.rules.build import failed_builds
from tracereplay.rules.harness import contradicted_badge, wrong_verdict
from tracereplay.rules.observed import proved, remarks
from tracereplay.rules.output import mismatches
from tracereplay.rules.python import what_stopped_it
from tracereplay.rules.recorded import explain_recorded
from tracereplay.rules.run import run_faults
from tracereplay.rules.scene import Scene, blocked, replayed, static
from tracereplay.rules.stub import stubs
from tracereplay.source.facts import inspect

_WHATEVER_THE_NESTING = {Category.NO_KERNEL, Category.MISSING_MODEL}
_INDENTATION_NOTES = {
    "restored": (
        "the log collapsed the code's indentation; only one nesting fits, and it was restored"
    ),
    "guessed": (
        "the log collapsed the code's indentation; several nestings fit, and the likeliest was used"
    ),
}


@dataclass(frozen=True)
class _Judgement:
    verdict: Verdict
    findings: list[Finding]
    """Unless it passed, the primary cause comes first."""

    @property
    def category(self) -> Category | None:
        return None if self.verdict is Verdict.PASS else self.findings[0].category


def classify(trace: Trace, case: Case) -> Diagnosis:
    attempt, submission = case.attempt, case.submission
    evidence = case.evidence or Evidence()
    recorded = explain_recorded(attempt, submission.code if submission else "")
    repaired = None
    if submission is None:
        assert attempt.flaw, "an attempt without code says why"
        judgement = _of_one(_from_flaw(attempt.flaw))
    elif submission.repairs:
        mended = _judge_code(case, submission, None)
        repaired = Repaired(
            repairs=tuple(repair.category for repair in submission.repairs),
            built=evidence.built,
            matches_reference=evidence.matches,
            verdict=mended.verdict,
            category=mended.category,
        )
        first, *hidden = [
            static(fault.category, fault.message, fault.line) for fault in submission.repairs
        ]
        later = [
            each.model_copy(update={"after_repair": each.owner is not Owner.LOG})
            for each in hidden + mended.findings
        ]
        judgement = _Judgement(Verdict.FAIL, [first, *later])
    else:
        judgement = _judge_code(case, submission, recorded)

    notes = []
    if (
        submission
        and submission.indentation in _INDENTATION_NOTES
        and judgement.category is not Category.INDENTATION_LOST
    ):
        notes.append(static(Category.INDENTATION_LOST, _INDENTATION_NOTES[submission.indentation]))
    if recorded and recorded.owner is not Owner.AGENT:
        notes.append(recorded)
    if trace.flaw and attempt.final:
        notes.append(_from_flaw(trace.flaw))
    if case.protocol is trace.protocol:  # Under other rules, a replay disputes nothing.
        cause = judgement.findings[0] if judgement.category else None
        notes += wrong_verdict(case, judgement.verdict, cause, recorded)
    notes += contradicted_badge(trace, attempt)
    as_sent = Evidence() if repaired else evidence
    timing = evidence.timing if judgement.verdict is Verdict.PASS else None
    return Diagnosis(
        source=trace.source,
        trace=trace.id,
        model=trace.model,
        problem=trace.problem,
        turn=attempt.turn,
        tool=attempt.tool,
        final=attempt.final,
        code_sha256=None if attempt.code is None else sha256(attempt.code),
        recorded=attempt.recorded,
        verdict=judgement.verdict,
        category=judgement.category,
        owner=judgement.category.owner if judgement.category else None,
        built=as_sent.built,
        matches_reference=as_sent.matches,
        custom_launches=as_sent.accepted_launches,
        device=evidence.device,
        build=evidence.build_method,
        findings=tuple(dict.fromkeys(judgement.findings + notes)),
        repaired=repaired,
        speedup=timing.speedup if timing else None,
        timing=timing,
        torch_operators=as_sent.torch_operators,
    )


def _from_flaw(flaw: Flaw) -> Finding:
    basis = Basis.RECORDED if flaw.category.owner is Owner.HARNESS else Basis.STATIC
    return Finding.of(flaw.category, basis, flaw.message)


def _of_one(finding: Finding) -> _Judgement:
    return _Judgement(
        Verdict.FAIL if finding.owner is Owner.AGENT else Verdict.UNVERIFIED, [finding]
    )


def _judge_code(case: Case, submission: Submission, recorded: Finding | None) -> _Judgement:
    if fault := submission.fault:
        return _of_one(static(fault.category, fault.message, fault.line))
    scene = Scene(case, submission.code, inspect(submission.code), case.evidence or Evidence())
    judgement = _weigh(scene, submission, recorded)
    return _Judgement(judgement.verdict, judgement.findings + remarks(scene))


def _weigh(scene: Scene, submission: Submission, recorded: Finding | None) -> _Judgement:
    case, evidence = scene.case, scene.evidence
    stopped, cheats = what_stopped_it(scene), proved(scene, "cheat")
    found = [
        # Code that cannot load is named by what stopped it. Else a cheat comes first.
        *(cheats + stopped if evidence.device else stopped + cheats),
        *stubs(scene),
        *proved(scene, "stub"),
        *run_faults(scene),
        *proved(scene, "output"),
        *mismatches(scene),
    ]
    faults = [finding for finding in found if finding.owner is Owner.AGENT]
    doubts = [finding for finding in found if finding.owner is not Owner.AGENT]

    if faults and submission.indentation == "guessed" and not _holds_whatever_the_nesting(faults):
        message = f"{_INDENTATION_NOTES['guessed']}; the failure that followed may be the guess's"
        return _Judgement(Verdict.UNVERIFIED, [static(Category.INDENTATION_LOST, message), *found])
    # A wrong answer after a launch that this machine could not make is not the kernel's doing.
    if faults and not (doubts and all(fault.category.family == "output" for fault in faults)):
        return _Judgement(Verdict.FAIL, faults + doubts)
    if evidence.is_right and evidence.accepted_launches:
        return _Judgement(Verdict.PASS, [])
    explanation = [recorded] if recorded and not _is_refuted(recorded, case, evidence) else []
    reasons = doubts + _why_unverified(case, evidence, bool(doubts))
    # A failed build proves nothing while another kernel could run, but it is worth knowing.
    return _Judgement(Verdict.UNVERIFIED, explanation + reasons + failed_builds(scene))


def _holds_whatever_the_nesting(faults: list[Finding]) -> bool:
    """Of the primary cause. A kernel that does not build cannot launch, however it is nested."""
    primary = faults[0].category
    does_not_build = any(fault.category.family == "build" for fault in faults)
    return primary in _WHATEVER_THE_NESTING or (
        does_not_build and primary.family in ("build", "stub")
    )


def _is_refuted(recorded: Finding, case: Case, evidence: Evidence) -> bool:
    if recorded.category.family == "build":
        return evidence.built is True
    is_about_loading = recorded.category in (Category.SYNTAX_ERROR, Category.MISSING_MODEL) or (
        recorded.category is Category.EXCEPTION and case.attempt.tool == "compile_kernel"
    )
    return is_about_loading and evidence.loaded


def _why_unverified(case: Case, evidence: Evidence, has_reason: bool) -> list[Finding]:
    reasons = []
    if case.evidence is None:
        reasons.append(
            static(Category.NOT_REPLAYED, "not replayed, because --depth static runs no code")
        )
    if case.reference is None:
        reasons.append(static(Category.PROBLEM_MISSING, case.reference_note))
    if evidence.obstacle:
        reasons.append(blocked(evidence.obstacle))
    if not reasons and not has_reason:
        message = "the output matches, but launches could not be recorded; see `tracereplay doctor`"
        reasons.append(replayed(Category.MISSING_TOOL, message))
    return reasons
