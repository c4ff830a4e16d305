"""A file's text, as the readers are given it."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from tracereplay.model.base import encodable
from tracereplay.model.category import Category
from tracereplay.model.trace import Flaw, Trace

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SNIFFED_BYTES = 4096


class UnreadableError(Exception):
    """A file is no log that can be read; the message says why."""


@dataclass(frozen=True)
class Document:
    source: str
    text: str

    @property
    def stem(self) -> str:
        return Path(self.source).stem


def load(path: Path) -> Document:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"the file cannot be opened: {error.strerror}") from error
    text = decode(data)
    if not text.strip():
        raise UnreadableError("the file is empty")
    return Document(encodable(str(path)), text.replace("\r\n", "\n").replace("\r", "\n"))


def decode(data: bytes) -> str:
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    encoding = next(marked, "utf-8")
    if encoding == "utf-8" and b"\0" in data[:_SNIFFED_BYTES]:
        raise UnreadableError("the file is binary, not text")
    try:
        # Not final, because a file that was cut off may stop inside a character.
        return codecs.getincrementaldecoder(encoding)().decode(data, final=False)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UnreadableError(
            f"the file is binary, or text that is not UTF-8 (first bad byte on line {line})"
        ) from error


def damaged(source: str, trace_id: str, category: Category, message: str) -> Trace:
    """The trace that stands for input of which nothing could be read."""
    return Trace(source=source, id=trace_id, flaw=Flaw(category=category, message=message))
