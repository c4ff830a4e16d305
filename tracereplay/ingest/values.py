"""What the readers of JSON logs share."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tracereplay.ingest.document import Document, damaged
from tracereplay.model.base import encodable
from tracereplay.model.category import Category
from tracereplay.model.trace import Flaw, Trace

Json = dict[str, Any]
_TEXT_KEYS = ("text", "thinking", "reasoning", "summary", "content")
_PROVIDER = re.compile(r"rate.?limit|overloaded|API\w*Error|\b(429|5\d\d)\b", re.IGNORECASE)


def each_value(
    document: Document, kind: str, read: Callable[[Any, str], Iterable[Trace]]
) -> Iterator[Trace]:
    """Reads every JSON value of a file, given a default id. A bad one costs only itself."""
    values = list(document.values())
    for line, value in values:
        trace_id = document.stem if len(values) == 1 else f"{document.stem}:{line}"
        if isinstance(value, ValueError):
            yield damaged(
                document.source, trace_id, Category.UNREADABLE, f"line {line} is not JSON: {value}"
            )
        else:
            yield from guarded(document, trace_id, f"the {kind} at line {line}", read, value)


def guarded(
    document: Document,
    trace_id: str,
    what: str,
    read: Callable[[Any, str], Iterable[Trace]],
    value: Any,
) -> list[Trace]:
    try:
        return list(read(value, trace_id))
    # JSON of another shape than its format's shows up as one of these.
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        message = encodable(f"{what} is malformed: {_cause(error)}")
        return [damaged(document.source, trace_id, Category.UNREADABLE, message)]


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]


def stopped_by(error: Any, category: Category = Category.HARNESS_ERROR) -> Flaw | None:
    """For the error that a log says its run ended in."""
    said = label(error, "message", "code", "type") if isinstance(error, dict) else text_of(error)
    if not said:
        return None
    return Flaw(
        category=Category.PROVIDER_ERROR if _PROVIDER.search(said) else category,
        message=f"the run ended in an error: {said[:300]}",
    )


def role_of(message: Json) -> str | None:
    role = label(message, "role")
    return role and role.strip().lower()


def text_of(content: Any) -> str:
    """Of a string, or of the nested blocks that every chat format has in place of one."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return next((text for key in _TEXT_KEYS if (text := text_of(content.get(key)))), "")
    return encodable(content) if isinstance(content, str) else ""


def label(record: Json, *keys: str) -> str | None:
    value = next((record[key] for key in keys if record.get(key) is not None), None)
    return None if value is None else encodable(str(value))
