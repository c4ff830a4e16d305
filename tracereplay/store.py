"""Saves a run as a folder, and opens it again."""

import contextlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TypeVar, overload

from pydantic import BaseModel, ValidationError

from tracereplay.model.base import Frozen, UsageError
from tracereplay.model.diagnosis import TraceDetail, TraceResult
from tracereplay.model.machine import Machine
from tracereplay.model.options import Options
from tracereplay.model.shard import Shard
from tracereplay.run import Run
from tracereplay.version import __version__

FORMAT_VERSION = 1
_MANIFEST, _RESULTS, _DETAILS = "run.json", "results.jsonl", "details.jsonl"
_PARTIAL, _UNFINISHED = ".partial", ".tracereplay-unfinished"
_BUFFER_BYTES = 1 << 22

Line = TypeVar("Line", bound=BaseModel)


class _Manifest(Frozen):
    format_version: int
    tracereplay_version: str
    options: Options
    machine: Machine | None
    traces: int
    shard: Shard | None = None


def is_saved_run(folder: Path) -> bool:
    """Also one whose saving was cut short, so that it is neither read as logs nor in the way."""
    try:
        return (folder / _UNFINISHED).exists() or (
            b'"tracereplay_version"' in (folder / _MANIFEST).read_bytes()
        )
    except OSError:
        return False


def saved_runs_in(folder: Path) -> list[Path]:
    """The folder itself, or else those just inside it, as CI leaves the shards that it fetches."""
    if is_saved_run(folder):
        return [folder]
    try:
        return sorted(filter(is_saved_run, folder.iterdir()))
    except OSError:
        return []


def check_target(folder: Path, logs: Sequence[Path]) -> None:
    """Asked before the work, so that an hour's replay does not end in a refusal."""
    ours = {_MANIFEST, _RESULTS, _DETAILS}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in folder.iterdir()}
        is_read = any(folder.resolve().is_relative_to(path.resolve()) for path in logs)
        if is_read and names and not is_saved_run(folder):
            raise UsageError(
                f"--out {folder}: a run saved among its logs would hide them; name a new folder"
            )
        taken = sorted(ours & names)
        if taken and not is_saved_run(folder):
            raise UsageError(
                f"--out {folder}: it is no saved run, and its {taken[0]} would be overwritten"
            )
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"--out {folder}: {error.strerror}") from error


def save(run: Run, folder: Path) -> None:
    manifest = _Manifest(
        format_version=FORMAT_VERSION,
        tracereplay_version=__version__,
        options=run.options,
        machine=run.machine,
        traces=len(run.results),
        shard=run.shard,
    )
    contents: dict[str, Iterable[str]] = {
        _DETAILS: (detail.model_dump_json() for detail in run.details),
        _RESULTS: (result.model_dump_json() for result in run.results),
        _MANIFEST: [manifest.model_dump_json(indent=2)],
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _UNFINISHED).touch()
        for name, lines in contents.items():
            with (folder / (name + _PARTIAL)).open("w", encoding="utf-8") as file:
                file.writelines(line + "\n" for line in lines)
        # An earlier run stays whole up to here, and its manifest never stands beside new results.
        (folder / _MANIFEST).unlink(missing_ok=True)
        for name in contents:
            (folder / (name + _PARTIAL)).replace(folder / name)
        (folder / _UNFINISHED).unlink(missing_ok=True)
    except OSError as error:
        for name in contents:
            with contextlib.suppress(OSError):
                (folder / (name + _PARTIAL)).unlink()
        raise UsageError(
            f"the run could not be saved in {folder}: {error.strerror}; "
            "once that is mended, the same command resumes"
        ) from error


def load(folder: Path) -> Run:
    if not is_saved_run(folder):
        raise UsageError(f"{folder} is no saved run: its {_MANIFEST} is missing or damaged")
    if not (folder / _MANIFEST).exists():
        raise UsageError(f"the run in {folder} was cut short; the command that began it resumes it")
    manifest = _read_manifest(folder / _MANIFEST)
    results = list(_Lines(folder / _RESULTS, TraceResult, manifest.traces))
    return Run(
        manifest.options,
        manifest.machine,
        results,
        lambda: _Lines(folder / _DETAILS, TraceDetail, manifest.traces),
        manifest.shard,
    )


def _read_manifest(path: Path) -> _Manifest:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] <= FORMAT_VERSION:
            return _Manifest.model_validate(fields)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged: {_cause(error)}") from error
    raise UsageError(
        f"{path} has format version {fields['format_version']}, and this release reads up to "
        f"{FORMAT_VERSION}; upgrade tracereplay"
    )


class _Lines(Sequence[Line]):
    """A JSON Lines file whose lines are read when they are asked for."""

    def __init__(self, path: Path, kind: type[Line], expected: int) -> None:
        self._path, self._kind = path, kind
        try:
            with path.open("rb", buffering=_BUFFER_BYTES) as file:
                self._offsets = list(accumulate(map(len, file), initial=0))
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}") from error
        if len(self) != expected:
            raise UsageError(f"{path} holds {len(self)} of the run's {expected} traces")

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Line]:
        return self._read(range(len(self)))

    @overload
    def __getitem__(self, at: int) -> Line: ...
    @overload
    def __getitem__(self, at: slice) -> list[Line]: ...
    def __getitem__(self, at: int | slice) -> Line | list[Line]:
        numbers = range(len(self))[at]
        return (
            list(self._read(numbers)) if isinstance(numbers, range) else next(self._read([numbers]))
        )

    def _read(self, numbers: Iterable[int]) -> Iterator[Line]:
        with self._path.open("rb") as file:
            for number in numbers:
                start, end = self._offsets[number : number + 2]
                file.seek(start)
                try:
                    yield self._kind.model_validate_json(file.read(end - start))
                except ValidationError as error:
                    message = f"{self._path} is damaged at line {number + 1}: {_cause(error)}"
                    raise UsageError(message) from error


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
