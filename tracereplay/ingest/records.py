"""Flat records in JSON Lines: a submission per line."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from tracereplay.ingest.document import Document, damaged
from tracereplay.ingest.values import label
from tracereplay.model.base import encodable
from tracereplay.model.category import Category
from tracereplay.model.options import Precision, Protocol
from tracereplay.model.trace import Attempt, Flaw, Recorded, Trace

CODE_KEYS = ("kernel_code", "custom_code", "code")
_REFERENCE_KEYS = ("reference_code", "ref_code")
OTHER_KEYS = frozenset(
    (*_REFERENCE_KEYS, "id", "model", "problem", "level", "problem_id", "task_id", "recorded")
)
_RECORD_LINE = re.compile(
    rf'^[ \t]*\{{.*?"(?:{"|".join(CODE_KEYS + _REFERENCE_KEYS)})"\s*:', re.MULTILINE
)
_RECORDED: dict[str, Recorded] = {
    **dict.fromkeys(("pass", "passed", "true", "1", "correct", "ok"), "pass"),
    **dict.fromkeys(("fail", "failed", "false", "0", "incorrect", "compile_fail"), "fail"),
}

Record = dict[str, Any]


class _BadRecordError(ValueError):
    """One line is no usable record; the others still are."""


def recognises(document: Document) -> bool:
    return bool(_RECORD_LINE.search(document.text))


def read(document: Document) -> Iterator[Trace]:
    # Not splitlines(): JSON strings may hold U+2028 and the like unescaped.
    lines = [(n, line) for n, line in enumerate(document.text.split("\n"), 1) if line.strip()]
    for number, line in lines:
        line_id = document.stem if len(lines) == 1 else f"{document.stem}:{number}"
        try:
            record = json.loads(line, strict=False)
        except (ValueError, RecursionError) as error:
            yield damaged(document.source, line_id, *_why_not_json(line, number, error))
        else:
            yield trace_of(record, document.source, line_id, f"line {number}")


def trace_of(record: object, source: str, default_id: str, place: str) -> Trace:
    """An error may stand for a record that could not be parsed."""
    try:
        if isinstance(record, ValueError):
            raise _BadRecordError(record)
        return _trace(record, source, default_id)
    except _BadRecordError as error:
        return damaged(source, default_id, Category.UNREADABLE, f"{place}: {error}")


def _why_not_json(line: str, number: int, error: Exception) -> tuple[Category, str]:
    if isinstance(error, json.JSONDecodeError):
        ran_out = error.msg.startswith("Unterminated") or len(line.rstrip()) - error.pos < len(
            "\\u0000"
        )
        if line.lstrip().startswith("{") and ran_out and not _is_closed(line, error):
            return Category.TRUNCATED, f"line {number} stops in the middle of its record"
        return (
            Category.UNREADABLE,
            f"line {number} is not JSON: {error.msg} at column {error.colno}",
        )
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
    return Category.UNREADABLE, f"line {number} is not JSON: {cause}"


def _is_closed(line: str, error: json.JSONDecodeError) -> bool:
    return "}" in line[error.pos :] and not error.msg.startswith("Unterminated")


def has_code(value: object) -> bool:
    return isinstance(value, dict) and any(key in value for key in CODE_KEYS)


def _trace(record: object, source: str, line_id: str) -> Trace:
    if not isinstance(record, dict):
        raise _BadRecordError("the record is not a JSON object")
    if not has_code(record):
        raise _BadRecordError(f"the record has none of the keys {', '.join(CODE_KEYS)}")
    code = _code(record, CODE_KEYS)
    flaw = Flaw(category=Category.NO_SUBMISSION, message="the record's code is null")
    attempt = Attempt(code=code, flaw=flaw if code is None else None, final=True)
    trace = Trace(source=source, id=label(record, "id") or line_id, attempts=(attempt,))
    return with_facts(trace, record)


def with_facts(trace: Trace, record: Record) -> Trace:
    """With what a record says beside its code, or beside its transcript."""
    level = _number(record, "level", "level_id")
    number = _number(record, "problem_id", "task_id")
    numbered = f"level_{level}_problem_{number}" if level is not None else f"problem_{number}"
    outcome = label(record, "recorded")
    recorded = _RECORDED.get((outcome or "").strip().lower())
    attempts = (
        each.model_copy(update={"recorded": recorded}) if each.final and recorded else each
        for each in trace.attempts
    )
    facts = {
        "model": label(record, "model", "model_name"),
        "problem": label(record, "problem", "problem_name")
        or (numbered if number is not None else label(record, "problem_id", "task_id")),
        "level": level,
        "problem_number": number,
        "protocol": _choice(record, "protocol", Protocol) or Protocol.STANDARD,
        "precision": _choice(record, "precision", Precision),
        "outcome": outcome,
        "reference": _code(record, _REFERENCE_KEYS) or trace.reference,
        "attempts": tuple(attempts),
    }
    return trace.model_copy(update=facts)


def _first(record: Record, keys: tuple[str, ...]) -> tuple[str, Any]:
    return next(((key, record[key]) for key in keys if record.get(key) is not None), ("", None))


def _code(record: Record, keys: tuple[str, ...]) -> str | None:
    key, value = _first(record, keys)
    if value is None:
        return None
    if not isinstance(value, str):
        raise _BadRecordError(f"{key} is not a string")
    return encodable(value)


def _number(record: Record, *keys: str) -> int | None:
    match = re.fullmatch(r"(?:level_?|l)?(\d{1,9})(?:\.0)?", (label(record, *keys) or "").lower())
    return int(match[1]) if match else None


Choice = TypeVar("Choice", Protocol, Precision)


def _choice(record: Record, key: str, choices: type[Choice]) -> Choice | None:
    """Other tools use the same keys for other things, so an unknown value is passed over."""
    value = (label(record, key) or "").lower()
    return choices(value) if value in set(choices) else None
