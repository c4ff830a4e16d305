"""A file's text, as the readers are given it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from tracereplay.model.category import Category
from tracereplay.model.trace import Flaw, Trace

_JSON_START = re.compile(r"\s*[{\[]")
_NOT_BLANK, _VALUE_LINE = re.compile(r"\S"), re.compile(r"^[{\[]", re.MULTILINE)
_CONTENT_LINE, _LAST_FENCE = re.compile(r"^[{\[<]", re.MULTILINE), re.compile(r"\n```\s*\Z")
_MOST_NOTES = 4000
# Python takes time in proportion to the file's length to make each error.
_MOST_BAD_LINES = 1000


class UnreadableError(Exception):
    """A file is no log that can be read; the message says why."""


class Tool(NamedTuple):
    """The call that submits code in a chat transcript."""

    name: str | None = None
    argument: str = "kernel_code"

    @classmethod
    def parse(cls, text: str | None) -> "Tool":
        name, _, argument = (text or "").partition(":")
        return cls(name or None, argument or cls().argument)


@dataclass(frozen=True)
class Document:
    source: str
    text: str
    binary: bytes = b""
    """In place of the text, for an archive or a Parquet file."""
    tool: Tool = field(default_factory=Tool)

    @property
    def stem(self) -> str:
        return Path(self.source.removesuffix(".gz")).stem

    @cached_property
    def first_value(self) -> Any:
        """The JSON value that the file begins with, if any."""
        if not _JSON_START.match(self.text):
            return None
        value = next(self.values())[1]
        return None if isinstance(value, ValueError) else value

    def values(self) -> Iterator[tuple[int, Any]]:
        """JSON values that follow each other, with their lines. A bad line gives its error."""
        decoder, end, line, counted = json.JSONDecoder(strict=False), 0, 1, 0
        bad_lines = 0
        while start := _NOT_BLANK.search(self.text, end):
            line, counted = line + self.text.count("\n", counted, start.start()), start.start()
            try:
                value, end = decoder.raw_decode(self.text, counted)
            except (ValueError, RecursionError) as error:
                value, bad_lines = ValueError(_why_not_json(error)), bad_lines + 1
                if bad_lines > _MOST_BAD_LINES:
                    yield (
                        line,
                        ValueError(f"nor are {_MOST_BAD_LINES:,} before it; the rest is not read"),
                    )
                    return
                following = _VALUE_LINE.search(self.text, counted + 1)
                end = following.start() if following else len(self.text)
            yield line, value

    def without_notes(self) -> "Document | None":
        """JSON or markup under a title, or in a fence. Lines keep their numbers."""
        start = _CONTENT_LINE.search(self.text, 0, _MOST_NOTES)
        notes = self.text[: start.start()] if start else ""
        if not notes.strip():
            return None
        content = _LAST_FENCE.sub("", self.text[len(notes) :])
        return replace(self, text="\n" * notes.count("\n") + content)

    def as_far_as_it_goes(self) -> "list[Document]":
        """JSON that stops midway, closed: as it is, and without the list item that it stops in."""
        if not _JSON_START.match(self.text) or self.first_value is not None:
            return []
        text = self.text.rstrip()
        if not _runs_out(text):
            return []
        try:
            value = from_json(text, allow_partial=True)
        except ValueError:
            return []
        closed = replace(self, text=json.dumps(value))
        _drop_last_item(value)
        return [closed, replace(self, text=json.dumps(value))]


def _runs_out(text: str) -> bool:
    try:
        from_json(text)
    except ValueError as error:
        return str(error).startswith("EOF while parsing")
    return False


def _drop_last_item(value: Any) -> None:
    while isinstance(value, dict) and value:
        value = next(reversed(value.values()))
    if isinstance(value, list):
        del value[-1:]


def _why_not_json(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def truncated(message: str) -> Flaw:
    return Flaw(category=Category.TRUNCATED, message=message)


def cut_off(trace: Trace, where: str) -> Trace:
    """Its whole attempts are kept, but the one that it stands or falls by is not known."""
    attempts = tuple(each.model_copy(update={"final": False}) for each in trace.attempts)
    flaw = truncated(f"the log stops {where}")
    return trace.model_copy(update={"attempts": attempts, "flaw": flaw})


def damaged(source: str, trace_id: str, category: Category, message: str) -> Trace:
    """The trace that stands for input of which nothing could be read."""
    return Trace(source=source, id=trace_id, flaw=Flaw(category=category, message=message))
