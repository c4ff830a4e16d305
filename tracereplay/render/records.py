"""The result records as JSON Lines and CSV."""

import json
from typing import TextIO

from tracereplay.render.text import printable
from tracereplay.run import Run

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_jsonl(run: Run, out: TextIO) -> None:
    for diagnosis in run.diagnoses:
        out.write(json.dumps(diagnosis.model_dump(mode="json")) + "\n")


def write_csv(run: Run, out: TextIO) -> None:
    frame = run.attempts.copy()
    for column in map(str, frame.select_dtypes("string").columns):
        frame[column] = frame[column].map(_inert, na_action="ignore")
    frame.to_csv(out, index=False, lineterminator="\n")


def _inert(cell: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
