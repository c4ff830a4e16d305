"""Inspect's evaluation logs, as JSON or as `.eval` archives."""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

from tracereplay.ingest.conversation import traces_of
from tracereplay.ingest.document import Document, UnreadableError
from tracereplay.ingest.limits import check_size
from tracereplay.ingest.values import Json, each_value, guarded, label, stopped_by
from tracereplay.model.trace import Trace

_ATTACHMENT = "attachment://"
_HEADERS = ("header.json", "_journal/start.json")


def recognises(document: Document) -> bool:
    if document.binary.startswith(b"PK"):
        return any(name.encode() in document.binary for name in _HEADERS)
    first = document.first_value
    return isinstance(first, dict) and isinstance(first.get("eval"), dict) and "version" in first


def read(document: Document) -> Iterator[Trace]:
    if document.binary:
        return _read_log(document, _unpacked(document.binary), document.stem)
    return each_value(document, "Inspect log", partial(_read_log, document))


def _read_log(document: Document, log: Json, _: str) -> Iterator[Trace]:
    if not isinstance(log.get("samples"), list) or not log["samples"]:
        raise UnreadableError("the Inspect log holds no samples")
    read_sample = partial(_read_sample, document, log)
    for number, sample in enumerate(log["samples"], 1):
        yield from guarded(
            document, f"{document.stem}:{number}", f"sample {number}", read_sample, sample
        )


def _read_sample(document: Document, log: Json, sample: Json, _: str) -> Iterator[Trace]:
    name, epoch = label(sample, "id"), label(sample, "epoch")
    messages = _resolved(sample["messages"], sample.get("attachments") or {})
    trace_id = str(name) if epoch in (None, "1") else f"{name}#{epoch}"
    for trace in traces_of(messages, document, trace_id, stopped_by(sample.get("error"))):
        yield trace.model_copy(update={"model": label(log["eval"], "model"), "problem": name})


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return value


def _unpacked(data: bytes) -> Json:
    with contextlib.suppress(ImportError):
        import_module("zipfile_zstd")  # It comes with Inspect, and teaches zipfile its compression.
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = archive.namelist()
            check_size(sum(each.file_size for each in archive.infolist()), "the archive unpacks to")
            header = json.loads(
                archive.read(next((n for n in _HEADERS if n in names), _HEADERS[0]))
            )
            samples = [
                name
                for name in dict.fromkeys(names)
                if name.startswith("samples/") and name.endswith(".json")
            ]
            return {**header, "samples": [json.loads(archive.read(name)) for name in samples]}
    except NotImplementedError as error:
        raise UnreadableError(
            "the Inspect log is packed with zstd: pip install zipfile-zstd"
        ) from error
    except UnreadableError:
        raise
    except Exception as error:  # Each decompressor has an exception of its own.
        raise UnreadableError(f"the Inspect log is damaged: {error}") from error
