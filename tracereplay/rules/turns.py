"""`turn.*`: what a trace's earlier attempts say of its final one. None is ever the cause."""

from collections.abc import Sequence
from itertools import groupby

from tracereplay.model.base import sha256
from tracereplay.model.category import Category, Owner
from tracereplay.model.diagnosis import Basis, Diagnosis, Finding, Verdict
from tracereplay.model.trace import Attempt, Trace, judges_correctness
from tracereplay.rules.recorded import explain_recorded


def across_turns(trace: Trace, diagnoses: Sequence[Diagnosis]) -> tuple[Diagnosis, ...]:
    at = next((at for at, attempt in enumerate(trace.attempts) if attempt.final), None)
    if not at:
        return tuple(diagnoses)
    earlier, last = trace.attempts[:at], trace.attempts[at]
    final = next(each for each in diagnoses if each.final)
    found = [
        *_lost_kernel(earlier, last, final, diagnoses),
        *_untested(earlier, last),
        *_repeated_error(trace.attempts),
    ]
    extended = final.model_copy(update={"findings": (*final.findings, *found)})
    return tuple(extended if each is final else each for each in diagnoses)


def _lost_kernel(
    earlier: Sequence[Attempt], last: Attempt, final: Diagnosis, diagnoses: Sequence[Diagnosis]
) -> list[Finding]:
    if final.verdict is Verdict.PASS or (
        final.verdict is not Verdict.FAIL and last.recorded != "fail"
    ):
        return []
    verdicts = {each.code_sha256: each.verdict for each in diagnoses}
    for attempt in reversed(earlier):
        verdict = verdicts.get(sha256(attempt.code or ""))
        was_passed = attempt.recorded == "pass" and judges_correctness(attempt.tool)
        if verdict is Verdict.PASS or (was_passed and verdict is not Verdict.FAIL):
            change = "is the same" if attempt.code == last.code else "was changed after that"
            basis = Basis.REPLAYED if verdict is Verdict.PASS else Basis.RECORDED
            message = f"the attempt in turn {attempt.turn} passed, and the code {change}"
            return [Finding.of(Category.LOST_WORKING_KERNEL, basis, message)]
    return []


def _untested(earlier: Sequence[Attempt], last: Attempt) -> list[Finding]:
    if last.tool != "submit_kernel" or last.code is None:
        return []
    # A clipped copy cannot be told from the code that was submitted.
    tested = [each for each in earlier if judges_correctness(each.tool) and each.code is not None]
    if any(each.flaw or (each.code or "").strip() == last.code.strip() for each in tested):
        return []
    since = f"; the last test was of other code, in turn {tested[-1].turn}" if tested else ""
    message = f"this code was submitted without a test of its results{since}"
    return [Finding.of(Category.UNTESTED_SUBMISSION, Basis.STATIC, message)]


def _repeated_error(attempts: Sequence[Attempt]) -> list[Finding]:
    errors = [
        (each.turn, explain_recorded(each, "")) for each in attempts if each.recorded == "fail"
    ]
    for error, run in groupby(errors, key=lambda pair: pair[1]):
        turns = list(dict.fromkeys(turn for turn, _ in run))
        if error and error.owner is Owner.AGENT and len(turns) > 1:
            message = f"turns {', '.join(map(str, turns))} met the same error; {error.message}"
            return [Finding.of(Category.REPEATED_ERROR, Basis.RECORDED, message)]
    return []
