"""`harness.wrong_verdict`: the log's word on an attempt, against what was proved."""

from tracereplay.model.category import Category, Owner
from tracereplay.model.diagnosis import EMULATED, Basis, Case, Finding, Verdict
from tracereplay.model.trace import Attempt, Trace, judges_correctness

_BEFORE_ANY_CALL = {"format", "build", Category.SYNTAX_ERROR, Category.MISSING_MODEL}
_WHY_IT_PASSED = {
    "stub": "it compares outputs, and does not ask whose kernel made them",
    Category.IGNORES_INPUT: "its inputs and its tolerance cannot tell the difference",
    "cheat": "the submission deceived it",
    Category.RACE: "the race went well there",
    Category.UNWRITTEN: "the unwritten memory held the right values there, as a freed answer does",
    Category.ILLEGAL_MEMORY_ACCESS: "a GPU misses an access that stays within PyTorch's pool",
    Category.TIMEOUT: "its time limit was longer",
    "output": "its tolerance or its inputs differ (early KernelBench used --tolerance 0.01)",
    "format": "it cleaned the text up before running it",
    "build": "it had another toolchain, or reused an earlier build of the same name",
}
_BADGES = {"correct": "pass", "incorrect": "fail", "compile_fail": "fail"}


def wrong_verdict(
    case: Case, verdict: Verdict, cause: Finding | None, recorded: Finding | None
) -> list[Finding]:
    """`cause` is our primary finding, and `recorded` the one that the log's message points to."""
    attempt = case.attempt
    if attempt.recorded == "pass" and verdict is Verdict.FAIL and cause:
        kinds = {cause.category, cause.category.family}
        only_compiled = attempt.tool == "compile_kernel" and kinds & _BEFORE_ANY_CALL
        if judges_correctness(attempt.tool) or only_compiled:
            why = _WHY_IT_PASSED.get(cause.category) or _WHY_IT_PASSED.get(cause.category.family)
            return [
                _finding(cause.basis, "pass", why or "it ran on another GPU, or with another torch")
            ]
    if attempt.recorded == "fail" and verdict is Verdict.PASS and judges_correctness(attempt.tool):
        return [_finding(Basis.REPLAYED, "failure", _why_it_failed(case, recorded))]
    return []


def contradicted_badge(trace: Trace, attempt: Attempt) -> list[Finding]:
    badge = _BADGES.get(trace.outcome or "")
    if not (attempt.final and badge and attempt.recorded and judges_correctness(attempt.tool)):
        return []
    if badge == attempt.recorded:
        return []
    result = attempt.recorded_text.partition("\n")[0][:200]
    message = f"the page's badge says {trace.outcome}, but its last result is: {result}"
    return [Finding.of(Category.WRONG_VERDICT, Basis.RECORDED, message)]


def _why_it_failed(case: Case, recorded: Finding | None) -> str:
    if recorded and recorded.owner is Owner.HARNESS:
        return f"it took its own failure ({recorded.category}) for the kernel's"
    if case.evidence and case.evidence.is_as_exact:
        return "its reference is no nearer to float64 than this kernel is"
    if recorded and recorded.category.family in ("build", "python"):
        return "it had another toolchain, or a stale build"
    emulated = case.evidence and case.evidence.device == EMULATED
    return "its tolerance, inputs or GPU differ" + (
        " (this replay was emulated)" if emulated else ""
    )


def _finding(basis: Basis, word: str, reason: str) -> Finding:
    message = f"the harness recorded a {word}, likely because {reason}"
    return Finding.of(Category.WRONG_VERDICT, basis, message)
