"""Reads the code out of a tool call's arguments, and pairs calls with their results."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from tracereplay.ingest.document import truncated
from tracereplay.model.base import encodable
from tracereplay.model.category import Category
from tracereplay.model.trace import Flaw, ToolCall, ToolResult, Turn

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
CLIP_MARK = re.compile(r"\n\.\.\. \((\d[\d,]{0,12}) more chars\)\s*\Z")
_ESCAPED_LINE = re.compile(r"\\n(import|from|class)\b")


def read_call(tool: str, arguments: str, *, is_named: bool = False) -> ToolCall:
    """A tool that the user named should carry code, as PopcornBench's own do."""
    call = _read_call(tool, arguments)
    return (
        call if is_named or tool in KERNEL_TOOLS or call.code is not None else ToolCall(tool=tool)
    )


def _read_call(tool: str, arguments: str) -> ToolCall:
    if not arguments.strip():
        message = f"the arguments of {tool} are not in the log; its section was closed"
        return ToolCall(tool=tool, flaw=truncated(message))
    try:
        parsed = _parsed(arguments)
    except (ValueError, RecursionError) as error:
        # The page prints arguments as JSON itself, and keeps what it could not parse under `_raw`.
        if not arguments.rstrip().endswith("}") or CLIP_MARK.search(arguments):
            return ToolCall(tool=tool, flaw=truncated(f"the arguments of {tool} stop midway"))
        message = f"the arguments of {tool} were damaged, and are no longer JSON: {error}"
        return ToolCall(tool=tool, flaw=Flaw(category=Category.UNREADABLE, message=message))

    code = parsed.get("kernel_code") if isinstance(parsed, dict) else None
    if not isinstance(code, str):
        return ToolCall(tool=tool, flaw=_bad_call(_why_no_code(tool, parsed)))
    clip = CLIP_MARK.search(code)
    flaw = truncated(f"the page left out the code's last {clip[1]} characters") if clip else None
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
        and not CLIP_MARK.search(arguments.rstrip('"} \n'))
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


def _bad_call(message: str) -> Flaw:
    return Flaw(category=Category.BAD_CALL, message=message)
