"""Flat records as one JSON document, as CSV or as Parquet."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from tracereplay.ingest import records
from tracereplay.ingest.document import Document, UnreadableError
from tracereplay.ingest.limits import check_size
from tracereplay.model.trace import Trace

_DELIMITERS = ",;\t"
_SNIFFED, _MOST_TITLE_LINES = 4000, 12
_BATCH_ROWS = 64
_FIRST_LINE_CLOSES = re.compile(r"\s*+.*\}[ \t]*(\n|\Z)")


def recognises(document: Document) -> bool:
    return document.binary.startswith(b"PAR1") or bool(
        _json_rows(document) or _csv_header(document)
    )


def read(document: Document) -> Iterator[Trace]:
    rows = (
        _parquet_rows(document) if document.binary else _json_rows(document) or _csv_rows(document)
    )
    if not rows:
        raise UnreadableError("the table has no rows")
    for number, row in enumerate(rows, 1):
        row_id = document.stem if len(rows) == 1 else f"{document.stem}:{number}"
        yield records.trace_of(row, document.source, row_id, f"row {number}")


def _json_rows(document: Document) -> list[Any]:
    first = document.first_value
    rows = first if isinstance(first, list) else []
    if isinstance(first, dict) and not records.has_code(first):
        wrapped = (each for each in first.values() if isinstance(each, list))
        if rows := next((each for each in wrapped if any(map(_is_whole_record, each))), []):
            return rows
    # A record that is all on its line is JSON Lines, whose reader can pass over a bad line.
    if isinstance(first, dict) and not _FIRST_LINE_CLOSES.match(document.text):
        rows = [value for _, value in document.values()]
    return rows if any(map(records.has_code, rows)) else []


def _is_whole_record(row: Any) -> bool:
    """Many things that are no record have a key `code`, and so may the turns of an unknown log."""
    return (
        records.has_code(row)
        and not records.OTHER_KEYS.isdisjoint(row)
        and set(row) != {"id", "code"}
    )


def _csv_header(document: Document) -> tuple[int, str] | None:
    """Where the header begins, and its delimiter. A title, or Excel's `sep=`, may come first."""
    start, head = 0, document.text[:_SNIFFED]
    if head.lstrip().startswith(("{", "[", "<")):
        return None
    for line in head.split("\n")[:_MOST_TITLE_LINES]:
        is_first = not head[:start].strip()
        for delimiter in _DELIMITERS:
            names = {_key(name.strip('" ')) for name in line.split(delimiter)}
            if names & set(records.CODE_KEYS) and (is_first or names & records.OTHER_KEYS):
                return start, delimiter
        start += len(line) + 1
    return None


def _key(column: str) -> str:
    return "_".join(column.lower().split())


def _csv_rows(document: Document) -> list[Any]:
    csv.field_size_limit(sys.maxsize)
    start, delimiter = _csv_header(document) or (0, ",")
    text = io.StringIO(document.text[start:])
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Any] = []
    try:
        keys = list(map(_key, next(reader)))
        rows.extend(_record(keys, cells) for cells in reader if "".join(cells).strip())
    except csv.Error as error:
        line = document.text.count("\n", 0, start) + reader.line_num
        rows.append(ValueError(f"it is not CSV from line {line} on: {error}"))
    return rows


def _record(keys: list[str], cells: list[str]) -> records.Record | ValueError:
    if "".join(cells[len(keys) :]).strip():
        return ValueError(f"it has {len(cells)} cells, where the header has {len(keys)}")
    # A cell cannot be null, so an empty one stands for that, except for the code.
    return {
        key: cell or ("" if key in records.CODE_KEYS else None)
        for key, cell in zip(keys, cells, strict=False)
    }


def _parquet_rows(document: Document) -> list[Any]:
    try:
        file = import_module("pyarrow.parquet").ParquetFile(io.BytesIO(document.binary))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), "the table unpacks to")
        # A value that many rows repeat is stored, and counted above, only once.
        batches, size = [], 0
        for batch in file.iter_batches(_BATCH_ROWS):
            size += batch.nbytes
            check_size(size, "the table unpacks to")
            batches.append(batch)
        return [row for batch in batches for row in batch.to_pylist()]
    except ImportError as error:
        raise UnreadableError("reading Parquet needs pyarrow: pip install pyarrow") from error
    except (ValueError, OSError, NotImplementedError, OverflowError) as error:
        raise UnreadableError(f"the Parquet file is damaged: {error}") from error
