"""Where a report goes, and in which format."""

import io
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from tracereplay.cli import console
from tracereplay.model.base import UsageError, words

if TYPE_CHECKING:
    from tracereplay.render.document import Document


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    MARKDOWN = "markdown"
    PARQUET = "parquet"
    HTML = "html"


_BY_SUFFIX = {f".{each}": each for each in Format} | {".md": Format.MARKDOWN, ".htm": Format.HTML}
_OTHER_FORMATS = words(".xlsx .xls .ods .docx .pdf .png .svg .xml .jsonl")

FormatFlag = Annotated[
    Format | None, typer.Option("--format", show_default="by the suffix of --out, else table")
]
OutFlag = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write here, and not to standard output.")
]


def choose_format(asked: Format | None, out: Path | None, read: Sequence[Path]) -> Format:
    if out and not asked and out.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(f"{out}: the formats are {', '.join(Format)}")
    chosen = asked or _BY_SUFFIX.get(out.suffix.lower() if out else "", Format.TABLE)
    if chosen is Format.PARQUET and out is None and sys.stdout.isatty():
        raise UsageError("--format parquet needs --out FILE")
    check_writable(out, read=read)
    return chosen


def check_writable(*files: Path | None, read: Sequence[Path]) -> None:
    """Asked before the work, so that an hour's replay does not end in a refusal."""
    for file in filter(None, files):
        if file.is_dir():
            raise UsageError(f"{file} is a folder; name a file")
        if file.resolve() in map(Path.resolve, read):
            raise UsageError(f"{file} is being read, and would be overwritten")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"{file} cannot be written: {error.strerror}") from error


def write_document(document: "Document", chosen: Format, out: Path | None) -> None:
    """CSV and Parquet hold one table, the first."""
    from tracereplay.render import markdown, records, terminal

    if chosen is Format.MARKDOWN:
        write(markdown.document_as_markdown(document), out)
    elif chosen is not Format.TABLE:
        convert = {Format.CSV: records.as_csv, Format.JSON: records.as_json}
        write(convert.get(chosen, records.as_parquet)(document.sections[0].frame), out)
    elif out is None:
        terminal.print_document(document, console.output())
    else:
        text = io.StringIO()
        terminal.print_document(document, Console(file=text, width=console.WIDTH_IN_A_PIPE))
        write(text.getvalue(), out)


def write(content: str | bytes, out: Path | None) -> None:
    data = content.encode() if isinstance(content, str) else content
    if out is None:
        sys.stdout.buffer.write(data)
        return
    try:
        out.write_bytes(data)
    except OSError as error:
        raise UsageError(f"{out} cannot be written: {error.strerror}") from error
    console.inform(f"Wrote {out}.")
