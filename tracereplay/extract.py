"""Writes each submission as a file, with its reference and the command that reproduces it."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from tracereplay.model.base import UsageError
from tracereplay.model.diagnosis import Case, TraceDetail
from tracereplay.model.trace import Trace

_LONGEST_NAME = 100


def write_submissions(details: Sequence[TraceDetail], out: Path) -> Iterator[Path]:
    """A folder per attempt that carries code; yields each once it is written."""
    taken: set[str] = set()
    for detail in details:
        cases = [case for case in detail.cases if case.submission]
        for case in cases:
            turn = f".turn{case.attempt.turn}" if len(cases) > 1 else ""
            folder = out / _free_name(detail.trace.id, turn, taken)
            try:
                _write(folder, _files(detail.trace, case))
            except OSError as error:
                raise UsageError(f"--out {out}: {error.strerror}") from error
            yield folder


def _free_name(trace_id: str, suffix: str, taken: set[str]) -> str:
    """An id comes from the log, so it may hold slashes, dots or anything else."""
    base = (
        re.sub(r"[^A-Za-z0-9_.-]+", "_", trace_id)[:_LONGEST_NAME].lstrip(".-") or "trace"
    ) + suffix
    name, copy = base, 1
    while name.lower() in taken:
        copy += 1
        name = f"{base}-{copy}"
    taken.add(name.lower())
    return name


def _files(trace: Trace, case: Case) -> dict[str, str | None]:
    assert case.submission
    record = {
        "id": trace.id,
        "model": trace.model,
        "problem": trace.problem,
        "recorded": case.attempt.recorded,
        "kernel_code": case.attempt.code,
    }
    command = ["tracereplay", "show", "attempt.jsonl", "--protocol", case.protocol.value]
    command += ["--precision", case.precision.value] if case.precision else []
    command += ["--reference", "reference.py"] if case.reference else []
    is_mended = case.submission.repairs or case.submission.indentation in ("restored", "guessed")
    return {
        "kernel.py": case.attempt.code,
        "kernel.mended.py": case.submission.code if is_mended else None,
        "reference.py": case.reference,
        "attempt.jsonl": json.dumps(record) + "\n",
        "reproduce.sh": f'#!/bin/sh\ncd "$(dirname "$0")" && exec {shlex.join(command)} "$@"\n',
    }


def _write(folder: Path, files: dict[str, str | None]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        if text is None:
            (folder / name).unlink(missing_ok=True)
        else:
            (folder / name).write_bytes(text.encode())
    (folder / "reproduce.sh").chmod(0o755)
