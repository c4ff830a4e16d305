"""From a path to a document: reads, unpacks and decodes."""

import codecs
import gzip
import io
import sys
import zlib
from contextlib import nullcontext
from pathlib import Path

from tracereplay.ingest import limits
from tracereplay.ingest.document import Document, Tool, UnreadableError
from tracereplay.model.base import encodable

STANDARD_INPUT = Path("-")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SNIFFED_BYTES, _PIECE_BYTES = 4096, 1 << 20
_GZIP, _BINARY_FORMATS = b"\x1f\x8b", (b"PAR1", b"PK\x03\x04")


def load(path: Path, tool: Tool | None = None, *, may_be_empty: bool = False) -> Document:
    try:
        data = _content(path)
    except OSError as error:
        raise UnreadableError(f"the file cannot be opened: {error.strerror}") from error
    source = "stdin" if path == STANDARD_INPUT else encodable(str(path))
    data = _unzipped(data) if data.startswith(_GZIP) else data
    if data.startswith(_BINARY_FORMATS):
        return Document(source, "", data, tool or Tool())
    text = _decoded(data)
    if not (text.strip() or may_be_empty):
        raise UnreadableError("the file is empty")
    return Document(source, text.replace("\r\n", "\n").replace("\r", "\n"), tool=tool or Tool())


def _content(path: Path) -> bytes:
    if path != STANDARD_INPUT and path.is_file():
        limits.check_size(path.stat().st_size, "the file is")
        return path.read_bytes()
    whole = bytearray()
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as stream:
        while piece := stream.read(_PIECE_BYTES):
            whole += piece
            limits.check_size(len(whole), "the stream is")
    return bytes(whole)


def _unzipped(data: bytes) -> bytes:
    """Of a file that was cut off, as much as there is."""
    whole, packed = bytearray(), io.BytesIO(data)
    with gzip.open(packed) as file:
        try:
            while piece := file.read1(_PIECE_BYTES):
                whole += piece
                limits.check_size(len(whole), "the file unpacks to")
                if len(whole) > max(
                    limits.GZIP_RATIO_FROM_BYTES, limits.GZIP_RATIO * packed.tell()
                ):
                    raise UnreadableError(
                        f"the file unpacks to over {limits.GZIP_RATIO} times its size, which is "
                        "the limit; if it is a log, unpack it first"
                    )
        except (EOFError, OSError, zlib.error) as error:
            if not whole or not isinstance(error, EOFError):
                raise UnreadableError(f"the gzip file is damaged: {error}") from error
    return bytes(whole)


def _decoded(data: bytes) -> str:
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
