"""From the messages of any chat format to traces."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracereplay.ingest.calls import KERNEL_TOOLS, read_call
from tracereplay.ingest.document import Document, Tool, truncated
from tracereplay.ingest.prompt import reference_in
from tracereplay.ingest.reply import code_in
from tracereplay.ingest.values import Json, role_of, text_of
from tracereplay.model.base import encodable
from tracereplay.model.category import Category
from tracereplay.model.trace import Attempt, Flaw, Recorded, ToolCall, ToolResult, Trace, Turn

_CALLS = ("function_call", "custom_tool_call", "tool_use")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_THOUGHTS = ("reasoning", "thinking")
_CORRECT = r"""\bcorrect(?:ness)?["']?\s*[:=]\s*"""
_FAILED = re.compile(rf"(?<!\b0 )\bFAILED\b(?!: 0\b)|{_CORRECT}[Ff]alse")
_PASSED = re.compile(rf"(?<!\b0 )(?<![Cc]ompilation )(?<![Bb]uild )\bPASSED\b|{_CORRECT}[Tt]rue")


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
    """The replies to one problem."""

    def __init__(self, tool: Tool, reference: str | None = None) -> None:
        self._tool, self._posed = tool, reference
        self._prompts: list[str] = []
        self._is_open = False
        self.replies: list[_Reply] = []
        self.unread: str | None = None
        """A tool and argument that hold a submission, but were not named."""

    @property
    def reference(self) -> str | None:
        return self._posed or reference_in("\n\n".join(self._prompts))

    def next_problem(self, item: Json) -> str | None:
        """The reference that a message poses, if it is another than this conversation's."""
        if role_of(item) != "user" or not self.replies:
            return None
        said = [each for each in _blocks_of(item) if each.get("type") != "tool_result"]
        posed = reference_in(text_of(said))
        return posed if posed and posed.split() != (self.reference or posed).split() else None

    def add(self, item: Json) -> None:
        role, kind, blocks = role_of(item), item.get("type"), _blocks_of(item)
        if role == "assistant" or item.get("tool_calls") or kind in (*_CALLS, *_THOUGHTS):
            self._add_reply(item, [item] if role is None and kind else blocks)
            return
        self._is_open = False
        if role in ("tool", "function") or kind in _RESULTS:
            blocks = [item | {"type": "tool_result"}]
        for block in blocks:
            if block.get("type") == "tool_result":
                self._add_result(block)
            else:
                texts = self.replies[-1].feedback if self.replies else self._prompts
                texts.append(text_of(block))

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
                if block["type"] == "custom_tool_call":  # Its input is plain text.
                    takes_code = block["name"] in (self._tool.name, *KERNEL_TOOLS)
                    arguments = {self._tool.argument if takes_code else "input": arguments}
                reply.calls.append(
                    (block.get("call_id", block.get("id")), self._call(block["name"], arguments))
                )
            else:
                (reply.reasoning if block.get("type") in _THOUGHTS else reply.message).append(
                    text_of(block)
                )
        older = [{"function": item["function_call"]}] if item.get("function_call") else ()
        for call in item.get("tool_calls") or older:
            function = call["function"]
            named = function if isinstance(function, dict) else call | {"name": function}
            reply.calls.append((call.get("id"), self._call(named["name"], named.get("arguments"))))

    def _call(self, name: str, arguments: Any) -> ToolCall:
        if not isinstance(name, str):
            raise TypeError("a tool call has no name")
        tool, argument = self._tool
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments, strict=False)
            except ValueError:
                arguments = {"_raw": arguments}
        if tool in (None, name) and isinstance(arguments, dict) and argument in arguments:
            arguments = {"kernel_code": arguments[argument]}
        call = read_call(encodable(name), json.dumps(arguments), is_named=name == tool)
        if call.code is None and isinstance(arguments, dict):
            held = (key for key, value in arguments.items() if "class ModelNew" in text_of(value))
            self.unread = self.unread or next((encodable(f"{name}:{key}") for key in held), None)
        return call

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


def _blocks_of(item: Json) -> list[Json]:
    content = item.get("content")
    blocks = content if isinstance(content, list) else [content]
    return [each if isinstance(each, dict) else {"text": each} for each in blocks]


def traces_of(
    items: list[Json], document: Document, trace_id: str, stopped: Flaw | None = None
) -> Iterator[Trace]:
    """One per problem posed. `stopped` is the error that ended the conversation."""
    conversations = [_Conversation(document.tool)]
    for item in items:
        if posed := conversations[-1].next_problem(item):
            # An answer that nothing was run on, before another problem, is a worked example.
            if not any(reply.results for reply in conversations[-1].replies):
                conversations.pop()
            conversations.append(_Conversation(document.tool, posed))
        conversations[-1].add(item)
    for number, each in enumerate(conversations, 1):
        name = trace_id if len(conversations) == 1 else f"{trace_id}#{number}"
        yield _trace(each, document.source, name, stopped if each is conversations[-1] else None)


def _trace(conversation: _Conversation, source: str, name: str, flaw: Flaw | None) -> Trace:
    """The code is in the tool calls or, where no call has any, in the replies' fenced blocks."""
    turns = [_turn(number, reply) for number, reply in enumerate(conversation.replies)]
    attempts = [
        _attempt(turn, call)
        for turn in turns
        for call in turn.calls
        if call.code is not None or call.flaw
    ]
    if not attempts and not conversation.unread:
        replied = ((turn, code_in(turn.message)) for turn in turns)
        attempts = [Attempt(turn=turn.number, code=code) for turn, code in replied if code]
    if attempts:
        submitted = [at for at, each in enumerate(attempts) if "submit" in (each.tool or "")]
        final = (submitted or [len(attempts) - 1])[-1]
        attempts[final] = attempts[final].model_copy(update={"final": True})
    return Trace(
        source=source,
        id=name,
        reference=conversation.reference,
        turns=tuple(turns),
        attempts=tuple(attempts),
        flaw=flaw or (None if attempts else _why_no_attempt(conversation)),
    )


def _why_no_attempt(conversation: _Conversation) -> Flaw:
    if unread := conversation.unread:
        message = f"the code is in a tool call that is not read; pass --tool {unread}"
        return Flaw(category=Category.UNREADABLE, message=message)
    if not conversation.replies:
        return truncated("the transcript stops before any reply")
    message = "no tool call has kernel_code, and no reply has code; --tool names another argument"
    return Flaw(category=Category.NO_SUBMISSION, message=message)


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
    if _FAILED.search(text):
        return "fail"
    return "pass" if _PASSED.search(text) else None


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
