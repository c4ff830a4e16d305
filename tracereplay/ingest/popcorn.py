"""What PopcornBench's pages and their text forms share: calls, results and the page's head."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tracereplay.ingest.reply import code_in
from tracereplay.model.base import encodable
from tracereplay.model.category import Category, Owner
from tracereplay.model.options import Precision, Protocol
from tracereplay.model.trace import Attempt, Flaw, ToolCall, ToolResult, Trace, Turn

SUBMIT = "submit_kernel"
SEARCH_CANDIDATE = "evaluate_ae_candidate"
"""No call of the agent's: a program that a search tried, with its outcome among the arguments."""
KERNEL_TOOLS = {
    SUBMIT,
    "compile_kernel",
    "run_correctness",
    "static_check",
    "profile_kernel",
    "disassemble_kernel",
    SEARCH_CANDIDATE,
}
_SEARCH_OUTCOMES = {
    "correct": "PASSED.",
    "compiled": "FAILED: correctness check did not pass.",
    "fail": "FAILED: kernel did not compile.",
}
_CLIP_MARK = re.compile(r"\n\.\.\. \((\d[\d,]{0,12}) more chars\)\s*\Z")
_ESCAPED_LINE = re.compile(r"\\n(import|from|class)\b")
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


def read_call(tool: str, arguments: str, *, is_named: bool = False) -> ToolCall:
    """A tool that the user named should carry code, as PopcornBench's own do."""
    call = _read_call(tool, arguments)
    return (
        call if is_named or tool in KERNEL_TOOLS or call.code is not None else ToolCall(tool=tool)
    )


def _read_call(tool: str, arguments: str) -> ToolCall:
    if not arguments.strip():
        message = f"the arguments of {tool} are not in the log; its section was closed"
        return ToolCall(tool=tool, flaw=_truncated(message))
    try:
        parsed = _parsed(arguments)
    except (ValueError, RecursionError) as error:
        # The page prints arguments as JSON itself, and keeps what it could not parse under `_raw`.
        if not arguments.rstrip().endswith("}") or _CLIP_MARK.search(arguments):
            return ToolCall(tool=tool, flaw=_truncated(f"the arguments of {tool} stop midway"))
        message = f"the arguments of {tool} were damaged, and are no longer JSON: {error}"
        return ToolCall(tool=tool, flaw=Flaw(category=Category.UNREADABLE, message=message))

    code = parsed.get("kernel_code") if isinstance(parsed, dict) else None
    if not isinstance(code, str):
        return ToolCall(tool=tool, flaw=_bad_call(_why_no_code(tool, parsed)))
    clip = _CLIP_MARK.search(code)
    flaw = _truncated(f"the page left out the code's last {clip[1]} characters") if clip else None
    result = None
    if tool == SEARCH_CANDIDATE and (outcome := parsed.get("_outcome")):
        said = _SEARCH_OUTCOMES.get(str(outcome), "FAILED.")
        text = encodable(f"{tool} {said}\n{parsed.get('_error') or ''}".strip())
        result = ToolResult(tool=tool, ok=outcome == "correct", text=text)
    return ToolCall(tool=tool, code=encodable(code), flaw=flaw, result=result)


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except json.JSONDecodeError:
        parsed = json.loads(arguments, strict=False)
    # Where a line end is escaped, a bare one in the same text is not the agent's.
    has_bare_ends = parsed != json.loads(arguments.replace("\n", ""), strict=False)
    if (
        has_bare_ends
        and _ESCAPED_LINE.search(arguments)
        and not _CLIP_MARK.search(arguments.rstrip('"} \n'))
    ):
        raise ValueError("their lines were wrapped")
    return parsed


def _why_no_code(tool: str, arguments: object) -> str:
    if not isinstance(arguments, dict):
        return f"the arguments of {tool} are not a JSON object"
    if "_raw" in arguments:
        return f"the arguments of {tool} were not valid JSON"
    if "kernel_code" in arguments:
        return f"the kernel_code of {tool} is not a string"
    given = encodable(", ".join(arguments)) or "no arguments"
    return f"{tool} was called without kernel_code (it got {given})"


def with_tools(turn: Turn, calls: Sequence[ToolCall], results: Iterable[ToolResult]) -> Turn:
    """Pair each result with the first unanswered call of its tool."""
    waiting: dict[str, list[int]] = {}
    for index in reversed(range(len(calls))):
        waiting.setdefault(calls[index].tool, []).append(index)
    paired, unrequested = list(calls), []
    for result in results:
        if not waiting.get(result.tool):
            unrequested.append(result)
            continue
        index = waiting[result.tool].pop()
        flaw = calls[index].flaw
        if result.text.startswith(("Unknown tool '", "Tool call arguments could not be parsed")):
            is_attempt = calls[index].code is not None or flaw is not None
            flaw = _bad_call(result.text.partition("\n")[0]) if is_attempt else None
        paired[index] = calls[index].model_copy(update={"result": result, "flaw": flaw})
    return turn.model_copy(
        update={"calls": tuple(paired), "unrequested_results": tuple(unrequested)}
    )


def trace_of(page: Page, source: str, trace_id: str) -> Trace:
    attempts = [
        _attempt(turn, call) for turn in page.turns for call in turn.calls if _is_attempt(call)
    ]
    attempts = _unclipped(attempts, page) + _taken_from_the_reply(page)
    flaw = _truncated(f"the log stops {page.cut}") if page.cut else None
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
        if not (attempt.flaw and attempt.code and (clip := _CLIP_MARK.search(attempt.code))):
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
        return _truncated("the run was still in progress when this page was made")
    if not last.final and page.outcome is None and not _harness_submission(page):
        return _truncated(f"the log ends at turn {last.number}, which is not marked FINAL")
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


def _truncated(message: str) -> Flaw:
    return Flaw(category=Category.TRUNCATED, message=message)


def _bad_call(message: str) -> Flaw:
    return Flaw(category=Category.BAD_CALL, message=message)
