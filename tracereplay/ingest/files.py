"""Finds the files under the given paths, and hands each to the reader that knows its content."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

from tracereplay.ingest import (
    agentic,
    atif,
    bystanders,
    chat,
    html_page,
    inspect_log,
    kernel_file,
    records,
    tables,
    trajectory,
    turn_log,
)
from tracereplay.ingest.document import Document, Tool, UnreadableError, cut_off, damaged
from tracereplay.ingest.loading import STANDARD_INPUT, load
from tracereplay.model.base import UsageError, encodable
from tracereplay.model.category import Category
from tracereplay.model.trace import Trace


class Reader(Protocol):
    def recognises(self, document: Document) -> bool: ...
    def read(self, document: Document) -> Iterator[Trace]: ...


# The first that recognises a file reads it. A turn log can quote a record, but not the reverse.
READERS: tuple[Reader, ...] = (
    inspect_log,
    atif,
    trajectory,
    agentic,
    chat,
    tables,
    html_page,
    turn_log,
    records,
    kernel_file,
)

_COMPANIONS = {"__pycache__", "readme", "license", "licence"}


def find_files(paths: Iterable[Path], skip: Callable[[Path], bool]) -> list[Path]:
    """Every file once, in a stable order. A file that is named outright is never passed over."""
    found: dict[Path, Path] = {}
    for path in paths:
        # Path.exists raises where it may not look.
        if path != STANDARD_INPUT and not os.path.exists(path):  # noqa: PTH110
            raise UsageError(f"{path}: no such file or folder")
        for file in _walk(path, skip, {_real(path)}) if path.is_dir() else [path]:
            found.setdefault(_real(file), file)
    return list(found.values())


def _walk(folder: Path, skip: Callable[[Path], bool], visited: set[Path]) -> Iterator[Path]:
    try:
        paths = sorted(folder.iterdir())
        kept = [path for path in paths if not _is_companion(path) and not skip(_real(path))]
    except OSError:
        yield folder  # reading it reports the cause
        return
    for path in kept:
        if not path.is_dir():
            # A dangling link is reported; a pipe or a device would never end.
            if path.is_file() or not path.exists():
                yield path
        elif _real(path) not in visited:
            visited.add(_real(path))
            yield from _walk(path, skip, visited)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_companion(path: Path) -> bool:
    return path.name.startswith(".") or path.stem.lower() in _COMPANIONS


def read_file(path: Path, tool: Tool | None = None, *, is_named: bool = True) -> list[Trace]:
    """One that cannot be read gives a trace that says why. A bystander in a folder gives none."""
    if not is_named and bystanders.is_asset(path):
        return []
    try:
        document = load(path, tool, may_be_empty=kernel_file.is_of_a_run(path))
        if traces := _read_cut_json(document):
            return traces
        if reader := _reader_of(document):
            return list(reader.read(document))
        if not is_named and bystanders.is_bystander(document):
            return []
        if (bare := document.without_notes()) and (reader := _reader_of(bare)):
            return list(reader.read(bare))
        raise UnreadableError(_describe_foreign(document))
    except UnreadableError as error:
        return [
            damaged(encodable(str(path)), encodable(path.stem), Category.UNREADABLE, str(error))
        ]


def _read_cut_json(document: Document) -> list[Trace]:
    """The last trace is the one that was cut. If it is the only one, so was its last turn."""
    traces: list[Trace] = []
    for closed in document.as_far_as_it_goes():
        if len(traces) <= 1 and (reader := _reader_of(closed)):
            with contextlib.suppress(UnreadableError):
                traces = list(reader.read(closed)) or traces
    line = document.text.rstrip().count("\n") + 1 if traces else 0
    return [*traces[:-1], *(cut_off(each, f"inside line {line}") for each in traces[-1:])]


def _reader_of(document: Document) -> Reader | None:
    return next((reader for reader in READERS if reader.recognises(document)), None)


def _describe_foreign(document: Document) -> str:
    start = document.text.lstrip()
    if document.binary:
        return "the file is a binary archive, and no Inspect log; unpack it"
    if start.startswith(("{", "[")) and isinstance(error := next(document.values())[1], ValueError):
        return f"the file looks like JSON, but is cut off or damaged: {error}"
    if start.startswith("<"):
        return "the file is markup, but no PopcornBench run page: it has no turns"
    if start.startswith(("{", "[")):
        return "the file looks like JSON, but is no known log, and has no record with kernel_code"
    if document.source.endswith(".py"):
        return "the file is Python, but no submission: it defines no ModelNew"
    return "the file is no known log: it has no turn header and no record with kernel_code"
