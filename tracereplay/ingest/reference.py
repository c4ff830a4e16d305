"""Finds the reference that a trace's submissions are compared with."""

import contextlib
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tracereplay.ingest.document import UnreadableError
from tracereplay.ingest.limits import why_too_long
from tracereplay.ingest.loading import load
from tracereplay.model.base import UsageError
from tracereplay.model.trace import Trace
from tracereplay.source import indentation

_DEFINES_MODEL = re.compile(
    r"^\s*(class Model\b|Model\s*=|from .* import .*\bModel\b)", re.MULTILINE
)
# PopcornBench's harness gives its references this module under that name.
_HELPER_FILE = "src/kernelbench/popcorn_random_inputs.py"
_USES_HELPER = re.compile(r"\bpopcorn_pri\.")
_HAS_HELPER = re.compile(r"^\s*(popcorn_pri\s*=|(from|import) .*\bpopcorn_pri\b)", re.MULTILINE)
_FUTURE_IMPORT = re.compile(r"^from __future__ import .*\n", re.MULTILINE)
_LEVEL_FOLDER = re.compile(r"level_?(\d{1,9})", re.IGNORECASE)
_NUMBER_AS_NAME = re.compile(r"(?:level_?\d+_)?(?:problem_)?(\d{1,9})")
_NUMBERED_FILE = re.compile(r"(\d+)(?:_|$)")


@dataclass(frozen=True)
class Found:
    source: str | None
    note: str = ""
    """Why there is none."""


class References:
    """`--reference` comes first, then the log's own copy, then the problems folder."""

    def __init__(self, reference: Path | None, problems: Path | None) -> None:
        self._given = _read_given(reference) if reference else None
        self._problems = problems
        self._helper = _read_helper(problems) or _read_helper(reference)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_number: dict[int, list[Path]] = defaultdict(list)
        self._read = cache(_read_problem)
        if problems and not problems.is_dir():
            raise UsageError(f"--problems {problems}: no such folder")
        for path in sorted(problems.rglob("*.py")) if problems else ():
            self._by_name[path.stem.lower()].append(path)
            if numbered := _NUMBERED_FILE.match(path.stem):
                self._by_number[int(numbered[1])].append(path)
                self._by_name[path.stem[numbered.end() :].lower()].append(path)

    def find(self, trace: Trace) -> Found:
        found = self._find(trace)
        if (
            found.source is None
            or not _USES_HELPER.search(found.source)
            or _HAS_HELPER.search(found.source)
        ):
            return found
        if self._helper is None:
            note = (
                f"the reference needs {_HELPER_FILE}; point --problems into PopcornBench's checkout"
            )
            return Found(None, note)
        return Found(_with_helper(found.source, self._helper))

    def _find(self, trace: Trace) -> Found:
        if self._given:
            return Found(self._given)
        note = "the log holds no reference"
        if too_long := why_too_long(trace.reference or "", "the log's reference"):
            note = too_long
        elif trace.reference and not _DEFINES_MODEL.search(trace.reference):
            note = "the log's reference defines no Model"
        elif trace.reference and not indentation.is_collapsed(trace.reference):
            return Found(trace.reference)
        elif trace.reference:
            restored = indentation.restore(trace.reference)
            if restored and restored.certain:
                return Found(restored.code)
            note = "the log's reference lost its indentation"
        if self._problems is None:
            return Found(None, note)
        return self._look_up(trace, note)

    def _look_up(self, trace: Trace, note: str) -> Found:
        label = (trace.problem or trace.id).removesuffix(".py").lower()
        name, level = label.rpartition("/")[2], trace.level
        if named_level := _LEVEL_FOLDER.match(label):
            level = level or int(named_level[1])
        paths = self._by_name.get(name)
        # A number alone must not override a name that says it is another problem.
        number = trace.problem_number
        if trace.problem:
            numbered = _NUMBER_AS_NAME.fullmatch(name)
            number = int(numbered[1]) if numbered else None
        if not paths and number is not None:
            paths = self._by_number.get(number)
        fitting = [
            path for path in paths or () if level is None or _level_of(path) in (None, level)
        ]
        if not fitting:
            return Found(None, f"{note}, and no file under {self._problems} fits {name!r}")
        found = {self._read(path) for path in fitting}
        if len(found) > 1:
            return Found(None, f"several references fit {name!r}: {', '.join(map(str, fitting))}")
        return found.pop()


def _read_helper(near: Path | None) -> str | None:
    for folder in (near.resolve(), *near.resolve().parents) if near else ():
        with contextlib.suppress(UnreadableError):
            return load(folder / _HELPER_FILE).text
    return None


def _with_helper(source: str, helper: str) -> str:
    """The reference then stands alone, and the helper runs only where references do."""
    futures = list(_FUTURE_IMPORT.finditer(source))
    at = futures[-1].end() if futures else 0
    module = (
        "__import__('sys').modules['popcorn_pri'] = __import__('types').ModuleType('popcorn_pri')"
    )
    return (
        f"{source[:at]}popcorn_pri = {module}\nexec({helper!r}, vars(popcorn_pri))\n{source[at:]}"
    )


def _level_of(path: Path) -> int | None:
    levels = (_LEVEL_FOLDER.fullmatch(part) for part in reversed(path.absolute().parts))
    return next((int(level[1]) for level in levels if level), None)


def _read_problem(path: Path) -> Found:
    try:
        source = load(path).text
    except UnreadableError as error:
        return Found(None, f"{path}: {error}")
    if too_long := why_too_long(source, "the file"):
        return Found(None, f"{path}: {too_long}")
    if not _DEFINES_MODEL.search(source):
        return Found(None, f"{path}: the file defines no class Model")
    return Found(source)


def _read_given(path: Path) -> str:
    found = _read_problem(path)
    if found.source is None:
        raise UsageError(f"--reference {found.note}")
    return found.source
