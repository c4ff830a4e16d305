"""A submission in a file of its own: bare, or in a KernelBench run folder."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from tracereplay.ingest import kernelbench
from tracereplay.ingest.document import Document, UnreadableError
from tracereplay.ingest.loading import load
from tracereplay.model.options import Protocol
from tracereplay.model.trace import Attempt, Trace
from tracereplay.source.scanner import parse

RESULTS_FILE = "eval_results.json"
_RUN_FILE = re.compile(r"level_(\d{1,9})_problem_(\d{1,9})_sample_(\d{1,9})_kernel")
_SUBMISSION = re.compile(r"^(class ModelNew\b|ModelNew *=)", re.MULTILINE)


def is_of_a_run(path: Path) -> bool:
    name = path.name.removesuffix(".gz")
    return name.endswith(".py") and bool(_RUN_FILE.fullmatch(name.removesuffix(".py")))


def recognises(document: Document) -> bool:
    """Other text around a submission may be an unknown log, and no prose of the agent's."""
    is_python = document.source.removesuffix(".gz").endswith(".py")
    if is_of_a_run(Path(document.source)):
        return True
    return bool(_SUBMISSION.search(document.text)) and (is_python or _parses(document.text))


def _parses(text: str) -> bool:
    try:
        parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True


def read(document: Document) -> Iterator[Trace]:
    attempt, named = Attempt(code=document.text, final=True), _RUN_FILE.fullmatch(document.stem)
    if named is None:
        yield Trace(source=document.source, id=document.stem, attempts=(attempt,))
        return
    (level, number, sample), folder = map(int, named.groups()), Path(document.source).parent
    name, reference = kernelbench.problem_near(folder, level, number) or (None, None)
    yield Trace(
        source=document.source,
        id=document.stem,
        problem=name or f"level_{level}_problem_{number}",
        level=level,
        problem_number=number,
        protocol=Protocol.KERNELBENCH,
        reference=reference,
        attempts=(
            kernelbench.with_result(attempt, _result(folder / RESULTS_FILE, number, sample)),
        ),
    )


def _result(path: Path, number: int, sample: int) -> object:
    found = _results(path, path.stat().st_mtime_ns).get(str(number)) if path.is_file() else None
    results = (
        each for each in (found if isinstance(found, list) else [found]) if isinstance(each, dict)
    )
    return next((each for each in results if each.get("sample_id", 0) == sample), None)


@lru_cache(maxsize=4)
def _results(path: Path, _changed_at: int) -> dict[str, Any]:
    """A damaged file is reported when it is read as a file itself; the kernels are still good."""
    try:
        results = json.loads(load(path).text)
    except (UnreadableError, ValueError, RecursionError):
        return {}
    return results if isinstance(results, dict) else {}
