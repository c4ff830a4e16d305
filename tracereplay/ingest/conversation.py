"""Chat transcripts: OpenAI's chat and Responses items, Anthropic's messages, and Inspect's."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tracereplay.ingest import popcorn
from tracereplay.ingest.document import Document
from tracereplay.ingest.prompt import reference_in
from tracereplay.ingest.values import Json, each_value, label, role_of, text_of
from tracereplay.model.base import encodable
from tracereplay.model.category import Category
from tracereplay.model.trace import Attempt, Flaw, Recorded, ToolCall, ToolResult, Trace, Turn

_LISTS = ("messages", "input", "output")
_CALLS = ("function_call", "tool_use")
_THOUGHTS = ("reasoning", "thinking")
_BLOCK = re.compile(r"^```[\w+-]*[ \t]*\n(.*?)(?:^```[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)
_VERDICT = re.compile(
    r"""\b(PASSED|FAILED)\b|\bcorrect(?:ness)?["']?\s*[:=]\s*([Tt]rue|[Ff]alse)"""
)


def recognises(document: Document) -> bool:
    return any(
        isinstance(item, dict) and _is_item(item) for item in _items(document.first_value)[:5]
    )


def read(document: Document) -> Iterator[Trace]:
    first = document.first_value
    if isinstance(first, dict) and _is_item(first):  # a message per line
        items = [value for _, value in document.values() if isinstance(value, dict)]
        document = Document(document.source, json.dumps(items), tool=document.tool)
    return each_value(document, "transcript", partial(_read_transcript, document))


def _is_item(item: Json) -> bool:
    return "role" in item or item.get("type") in ("function_call", "reasoning")


def _items(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return value if isinstance(value, list) else []
    if "kernel_code" in value:
        return []  # a flat record that carries its conversation along
    items = [item for key in _LISTS if isinstance(value.get(key), list) for item in value[key]]
    replies = [each.get("message") for each in value.get("choices") or () if isinstance(each, dict)]
    return items + replies[:1] or [value]


def _read_transcript(document: Document, value: Any, trace_id: str) -> Iterator[Trace]:
    head = value if isinstance(value, dict) else {}
    prompts = [head.get(key) for key in ("system", "instructions", "input")]
    items = [{"role": "user", "content": each} for each in prompts if isinstance(each, str)]
    yield trace_of(
        items + _items(value),
        document,
        label(head, "id") or trace_id,
        model=label(head, "model"),
        problem=label(head, "problem", "problem_name"),
    )


@dataclass
class _Reply:
    reasoning: list[str] = field(default_factory=list)
    message: list[str] = field(default_factory=list)
    calls: list[tuple[Any, ToolCall]] = field(default_factory=list)
    """Each with its id."""
    results: dict[int, tuple[str, bool]] = field(default_factory=dict)
    feedback: list[str] = field(default_factory=list)
    tokens: int | None = None


class _Conversation:
    def __init__(self, document: Document) -> None:
        self._document = document
        self.prompts: list[str] = []
        self.replies: list[_Reply] = []
        self._is_open = False

    def add(self, item: Json) -> None:
        role, kind, content = role_of(item), item.get("type"), item.get("content")
        blocks = [
            each if isinstance(each, dict) else {"text": each}
            for each in (content if isinstance(content, list) else [content])
        ]
        if role == "assistant" or item.get("tool_calls") or kind in (*_CALLS, *_THOUGHTS):
            self._add_reply(item, [item] if role is None and kind else blocks)
            return
        self._is_open = False
        if role == "tool" or kind == "function_call_output":
            blocks = [item | {"type": "tool_result"}]
        for block in blocks:
            if block.get("type") == "tool_result":
                self._add_result(block)
            else:
                (self.replies[-1].feedback if self.replies else self.prompts).append(text_of(block))

    def _add_reply(self, item: Json, blocks: list[Json]) -> None:
        if not self._is_open:
            self.replies.append(_Reply())
        # Only the Responses API spreads one reply over several items.
        reply, self._is_open = self.replies[-1], "type" in item
        reply.tokens = item.get("tokens")
        reply.reasoning.append(text_of(item.get("reasoning_content")))
        for block in blocks:
            if block.get("type") in _CALLS:
                arguments = block.get("arguments", block.get("input"))
                reply.calls.append(
                    (block.get("call_id", block.get("id")), self._call(block["name"], arguments))
                )
            else:
                (reply.reasoning if block.get("type") in _THOUGHTS else reply.message).append(
                    text_of(block)
                )
        for call in item.get("tool_calls") or ():
            function = call["function"]
            named = function if isinstance(function, dict) else call | {"name": function}
            reply.calls.append((call.get("id"), self._call(named["name"], named.get("arguments"))))

    def _call(self, name: str, arguments: Any) -> ToolCall:
        if not isinstance(name, str):
            raise TypeError("a tool call has no name")
        tool, argument = self._document.tool
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments, strict=False)
            except ValueError:
                arguments = {"_raw": arguments}
        if tool in (None, name) and isinstance(arguments, dict) and argument in arguments:
            arguments = {"kernel_code": arguments[argument]}
        call = popcorn.read_call(popcorn.SUBMIT if name == tool else name, json.dumps(arguments))
        return call.model_copy(update={"tool": encodable(name)})

    def _add_result(self, block: Json) -> None:
        if not self.replies:
            return
        reply, keys = self.replies[-1], ("tool_call_id", "tool_use_id", "call_id")
        wanted = next((block[key] for key in keys if block.get(key)), None)
        error = block.get("error")
        text = text_of(block.get("content", block.get("output")))
        text = text or text_of(error.get("message") if isinstance(error, dict) else error)
        for at, (call_id, _) in enumerate(reply.calls):
            if at not in reply.results and wanted in (None, call_id):
                reply.results[at] = text, bool(error or block.get("is_error"))
                return
        reply.feedback.append(text)


def trace_of(items: list[Json], document: Document, trace_id: str, **facts: Any) -> Trace:
    """The code is in the tool calls or, where no call has any, in the replies' fenced blocks."""
    conversation = _Conversation(document)
    for item in items:
        conversation.add(item)
    turns = [_turn(number, reply) for number, reply in enumerate(conversation.replies)]
    attempts = [
        _attempt(turn, call)
        for turn in turns
        for call in turn.calls
        if call.code is not None or call.flaw
    ] or [
        Attempt(turn=turn.number, code=code) for turn in turns if (code := _code_in(turn.message))
    ]
    flaw = None
    if attempts:
        submitted = [at for at, each in enumerate(attempts) if "submit" in (each.tool or "")]
        final = (submitted or [len(attempts) - 1])[-1]
        attempts[final] = attempts[final].model_copy(update={"final": True})
    else:
        message = (
            "no tool call has kernel_code, and no reply has code; --tool names another argument"
        )
        flaw = Flaw(
            category=Category.NO_SUBMISSION if turns else Category.TRUNCATED, message=message
        )
    return Trace(
        source=document.source,
        id=trace_id,
        reference=reference_in("\n\n".join(conversation.prompts)),
        turns=tuple(turns),
        attempts=tuple(attempts),
        flaw=flaw,
        **facts,
    )


def _turn(number: int, reply: _Reply) -> Turn:
    calls = [call for _, call in reply.calls]
    for at, (text, is_error) in reply.results.items():
        result = ToolResult(
            tool=calls[at].tool, ok=not is_error and _recorded(text) != "fail", text=text
        )
        calls[at] = calls[at].model_copy(update={"result": result})
    reasoning, message, feedback = (
        "\n".join(filter(None, each)) for each in (reply.reasoning, reply.message, reply.feedback)
    )
    return Turn(
        number=number,
        tokens_total=reply.tokens,
        reasoning=reasoning,
        message=message,
        calls=tuple(calls),
        feedback=feedback,
    )


def _recorded(text: str) -> Recorded | None:
    """That a tool ran without an error does not say that the kernel passed."""
    said = _VERDICT.search(text)
    if said is None:
        return None
    return "pass" if (said[1] or said[2]).lower() in ("passed", "true") else "fail"


def _attempt(turn: Turn, call: ToolCall) -> Attempt:
    text = call.result.text if call.result else ""
    recorded = "fail" if call.result and not call.result.ok else _recorded(text)
    return Attempt(
        turn=turn.number,
        tool=call.tool,
        code=call.code,
        flaw=call.flaw,
        recorded=recorded,
        recorded_text=text,
    )


def _code_in(message: str) -> str | None:
    """Here the fences are the envelope, and no fault."""
    blocks: list[str] = _BLOCK.findall(message)
    if not blocks:
        return message if "class ModelNew" in message else None
    with_model = [block for block in blocks if "class ModelNew" in block]
    return (
        with_model[-1]
        if with_model
        else max((b for b in blocks if "torch" in b), key=len, default=None)
    )
