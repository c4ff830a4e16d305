"""Chat transcripts of OpenAI and Anthropic, in the wrappers that people keep them in."""

import json
from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from typing import Any

from tracereplay.ingest import records
from tracereplay.ingest.conversation import traces_of
from tracereplay.ingest.document import Document, cut_off
from tracereplay.ingest.values import Json, each_value, guarded, label, role_of, stopped_by
from tracereplay.model.category import Category
from tracereplay.model.trace import Flaw, Trace

_LISTS = ("messages", "input", "output")
# Of batch results, of request logs, and of Claude Code's session files.
_WRAPPERS = ("request", "params", "body", "response", "result", "message")
_SESSION_NOTES = ("summary", "file-history-snapshot", "queue-operation", "system")
_SNIFFED_VALUES = 20


def recognises(document: Document) -> bool:
    first = _first(document)
    is_response = isinstance(first, dict) and first.get("object") == "response"
    return is_response or any(map(_is_item, _items(first)[:5]))


def read(document: Document) -> Iterator[Trace]:
    if _is_item(_first(document)):
        lines = [(line, _unwrapped(value)) for line, value in document.values()]
        # Replies with nothing between them answer a request each.
        if not all(_is_whole_reply(value) for _, value in lines if _is_item(value)):
            return _read_lines(document, lines)
    return each_value(document, "transcript", partial(_read_transcript, document))


def _first(document: Document) -> Any:
    first = document.first_value
    if isinstance(first, dict) and first.get("type") in _SESSION_NOTES:
        values = zip(range(_SNIFFED_VALUES), document.values(), strict=False)
        return next(filter(_is_item, (_unwrapped(value) for _, (_, value) in values)), None)
    return _unwrapped(first)


def _unwrapped(value: Any, depth: int = 2) -> Any:
    if not isinstance(value, dict) or not depth or records.has_code(value):
        return value
    inner = [_unwrapped(value[key], depth - 1) for key in _WRAPPERS if key in value]
    return dict(ChainMap(value, *(each for each in reversed(inner) if isinstance(each, dict))))


def _is_item(item: Any) -> bool:
    return isinstance(item, dict) and (
        "role" in item or item.get("type") in ("function_call", "reasoning")
    )


def _is_whole_reply(item: Json) -> bool:
    return role_of(item) == "assistant" and "stop_reason" in item


def _items(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return value if isinstance(value, list) else []
    if "kernel_code" in value:
        return []  # a flat record that carries its conversation along
    items = [item for key in _LISTS for item in _listed(value.get(key))]
    return items + ([value] if _is_item(value) or not items else []) + _choices(value)[:1]


def _listed(value: Any) -> list[Any]:
    """A table's cell holds its list as text."""
    if isinstance(value, str) and value.startswith("[{"):
        try:
            return _listed(json.loads(value))
        except (ValueError, RecursionError):
            return []
    return value if isinstance(value, list) else []


def _choices(value: Json) -> list[Any]:
    return [each.get("message") for each in _listed(value.get("choices")) if isinstance(each, dict)]


def _read_lines(document: Document, lines: list[tuple[int, Any]]) -> Iterator[Trace]:
    """A message per line."""
    items = [value for _, value in lines if isinstance(value, dict)]
    model = next(filter(None, (label(item, "model") for item in items)), None)
    read_items = partial(_read_transcript, document)
    *whole, last = guarded(
        document, document.stem, "the transcript", read_items, {"messages": items, "model": model}
    )
    bad = [line for line, value in lines if isinstance(value, ValueError)]
    if bad and bad[-1] == lines[-1][0]:
        last = cut_off(last, f"inside line {bad[-1]}")
    elif bad and not last.flaw:
        flaw = Flaw(category=Category.UNREADABLE, message=f"line {bad[0]} is not JSON")
        last = last.model_copy(update={"flaw": flaw})
    yield from (*whole, last)


def _read_transcript(document: Document, wrapped: Any, trace_id: str) -> Iterator[Trace]:
    value = _unwrapped(wrapped)
    head = value if isinstance(value, dict) else {}
    prompts = [head.get(key) for key in ("system", "instructions", "input")]
    items = [
        {"role": "user", "content": each} for each in prompts if each and not _holds_items(each)
    ]
    items += _items(value)
    name, choices = label(head, "custom_id", "id") or trace_id, _choices(head)
    # Beside a reply, an error is more likely the kernel's.
    has_reply = any(isinstance(item, dict) and role_of(item) == "assistant" for item in items)
    stopped = None if has_reply else stopped_by(head.get("error"), Category.PROVIDER_ERROR)
    for number, reply in enumerate(choices or [None], 1):
        chosen = [*items[:-1], reply] if reply else items
        numbered = f"{name}#{number}" if len(choices) > 1 else name
        for trace in traces_of(chosen, document, numbered, stopped):
            yield records.with_facts(trace, head)


def _holds_items(value: Any) -> bool:
    return any(map(_is_item, _listed(value)))
