"""From a PopcornBench run, in any of its forms, to a trace and its final attempt."""

import re
from dataclasses import dataclass, field

from tracereplay.ingest.calls import CLIP_MARK, SUBMIT
from tracereplay.ingest.document import truncated
from tracereplay.ingest.reply import code_in
from tracereplay.model.category import Category, Owner
from tracereplay.model.options import Precision, Protocol
from tracereplay.model.trace import Attempt, Flaw, ToolCall, ToolResult, Trace, Turn

_PROVIDER_FAILURE = re.compile(r"LLM call failed.*")
_TITLE = re.compile(r"\bL(\d{1,9}) · problem (\d{1,9})")


@dataclass
class Page:
    """The parts of one run's page, whichever form they were read from."""

    title: str = ""
    problem: str | None = None
    outcome: str | None = None
    facts: dict[str, str] = field(default_factory=dict)
    """The head's labelled cells, such as `model` and `backend`."""
    turns: list[Turn] = field(default_factory=list)
    reference: str | None = None
    final_kernel: str | None = None
    cut: str | None = None
    """Where the file stops, if that is before the run's end."""


def trace_of(page: Page, source: str, trace_id: str) -> Trace:
    attempts = [
        _attempt(turn, call) for turn in page.turns for call in turn.calls if _is_attempt(call)
    ]
    attempts = _unclipped(attempts, page) + _taken_from_the_reply(page)
    flaw = truncated(f"the log stops {page.cut}") if page.cut else None
    final = _final_index(page, attempts)
    if final is not None:
        attempts[final] = _as_final(attempts[final], page)
    if final is None or attempts[final].tool != SUBMIT:
        flaw = flaw or _why_unfinished(page, has_attempt=final is not None)

    title = _TITLE.search(page.title)
    precision = page.facts.get("backend", "").rpartition(" ")[2]
    return Trace(
        source=source,
        id=trace_id,
        model=page.facts.get("model"),
        problem=page.problem.removesuffix(".py") if page.problem else None,
        level=int(title[1]) if title else None,
        problem_number=int(title[2]) if title else None,
        protocol=Protocol.POPCORNBENCH,
        precision=Precision(precision) if precision in set(Precision) else None,
        outcome=page.outcome,
        reference=page.reference,
        turns=tuple(page.turns),
        attempts=tuple(attempts),
        flaw=flaw,
    )


def _unclipped(attempts: list[Attempt], page: Page) -> list[Attempt]:
    """Clipped code is mended where one whole copy has its start and its exact length."""
    by_length: dict[int, set[str]] = {}
    for code in (page.final_kernel, *(each.code for each in attempts if not each.flaw)):
        if code:
            by_length.setdefault(len(code), set()).add(code)

    def mended(attempt: Attempt) -> Attempt:
        if not (attempt.flaw and attempt.code and (clip := CLIP_MARK.search(attempt.code))):
            return attempt
        start = attempt.code[: clip.start()]
        length = len(start) + int(clip[1].replace(",", ""))
        copies = [code for code in by_length.get(length, ()) if code.startswith(start)]
        is_mendable = len(copies) == 1 and attempt.flaw.category is Category.TRUNCATED
        return (
            attempt.model_copy(update={"code": copies[0], "flaw": None}) if is_mendable else attempt
        )

    return [mended(attempt) for attempt in attempts]


def _is_attempt(call: ToolCall) -> bool:
    return call.code is not None or call.flaw is not None


def _attempt(turn: Turn, call: ToolCall) -> Attempt:
    attempt = Attempt(turn=turn.number, tool=call.tool, code=call.code, flaw=call.flaw)
    return _with_result(attempt, call.result) if call.result else attempt


def _with_result(attempt: Attempt, result: ToolResult) -> Attempt:
    # Past the call limit nothing was evaluated, so the harness has no word on the code.
    judged = not result.text.startswith("Tool call limit reached")
    recorded = ("pass" if result.ok else "fail") if judged else None
    return attempt.model_copy(update={"recorded": recorded, "recorded_text": result.text})


def _taken_from_the_reply(page: Page) -> list[Attempt]:
    """Where the last turn calls no tool, the harness submits the code in its message."""
    if not page.turns or page.turns[-1].calls or not page.turns[-1].unrequested_results:
        return []
    last = page.turns[-1]
    code = code_in(last.message) or ""
    if "ModelNew" not in code:
        return []
    return [Attempt(turn=last.number, tool=SUBMIT, code=page.final_kernel or code)]


def _harness_submission(page: Page) -> ToolResult | None:
    results = [result for turn in page.turns for result in turn.unrequested_results]
    return next((result for result in reversed(results) if result.tool == SUBMIT), None)


def _final_index(page: Page, attempts: list[Attempt]) -> int | None:
    """The attempt that the run stands or falls by; None if the log does not reach it."""
    latest_first = list(reversed(list(enumerate(attempts))))
    if page.cut:
        last_turn = page.turns[-1].number if page.turns else None
        choices = [i for i, a in latest_first if a.tool == SUBMIT and a.turn == last_turn]
    elif _harness_submission(page):
        passed = [i for i, a in latest_first if a.recorded == "pass"]
        # It takes the last turn's own code, then the last that was correct, then that compiled.
        choices = [
            i
            for i, a in latest_first[:1]
            if a.turn == page.turns[-1].number
            and (not a.recorded_text or (a.tool, a.recorded) == ("compile_kernel", "pass"))
        ]
        for tool in ("run_correctness", "compile_kernel"):
            choices += [i for i in passed if attempts[i].tool == tool]
        choices += passed
    else:
        # A submit call that the harness could not read does not end the run.
        choices = [i for i, a in latest_first if a.tool == SUBMIT and a.code is not None]
        choices = [] if attempts and attempts[-1].tool == SUBMIT else choices
    if not page.cut:
        choices += [index for index, _ in latest_first]
    return choices[0] if choices else None


def _as_final(attempt: Attempt, page: Page) -> Attempt:
    if result := _harness_submission(page):
        attempt = _with_result(attempt, result)
    is_clipped = attempt.flaw is not None and attempt.flaw.category.owner is Owner.LOG
    if is_clipped and attempt.tool == SUBMIT and page.final_kernel:
        attempt = attempt.model_copy(update={"code": page.final_kernel, "flaw": None})
    return attempt.model_copy(update={"final": True})


def _why_unfinished(page: Page, *, has_attempt: bool) -> Flaw | None:
    last = page.turns[-1] if page.turns else Turn(number=0)
    if failure := _PROVIDER_FAILURE.search(last.feedback):
        return Flaw(category=Category.PROVIDER_ERROR, message=f"turn {last.number}: {failure[0]}")
    if page.outcome == "in_progress":
        return truncated("the run was still in progress when this page was made")
    if not last.final and page.outcome is None and not _harness_submission(page):
        return truncated(f"the log ends at turn {last.number}, which is not marked FINAL")
    if has_attempt:
        return None
    if page.outcome == "timeout":
        message = "the harness timed the run out before any code was sent"
        return Flaw(category=Category.HARNESS_TIMEOUT, message=message)
    if not page.turns:
        message = f"the run has no turns; its outcome is {page.outcome}"
        return Flaw(category=Category.HARNESS_ERROR, message=message)
    message = f"none of the run's {len(page.turns)} turn(s) sends kernel code to a tool"
    if any("ModelNew" in turn.message for turn in page.turns):
        message += "; the code was written in the chat instead"
    return Flaw(category=Category.NO_SUBMISSION, message=message)
