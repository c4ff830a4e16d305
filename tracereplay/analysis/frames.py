"""The frames of a run. Their columns and dtypes are the same whatever the run holds."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from tracereplay.model.diagnosis import Diagnosis, TraceResult, Verdict

_KEY = {"source": "string", "trace": "string", "model": "string", "problem": "string"}
_CAUSE = {"recorded": "string", "verdict": "string", "category": "string", "owner": "string"}
_TRACES = {
    **_KEY,
    "level": "Int64",
    "outcome": "string",
    "turns": "int64",
    "wall_s": "Float64",
    "tokens": "Int64",
    **_CAUSE,
}
_ATTEMPTS = {
    **_KEY,
    "turn": "Int64",
    "tool": "string",
    "final": "bool",
    "code_sha256": "string",
    **_CAUSE,
    "built": "boolean",
    "matches_reference": "boolean",
    "custom_launches": "Int64",
    "device": "string",
    "build": "string",
    "message": "string",
    "line": "Int64",
    "repaired_verdict": "string",
    "repaired_category": "string",
}
_FINDINGS = {
    "attempt": "int64",
    **_KEY,
    "turn": "Int64",
    "primary": "bool",
    "category": "string",
    "owner": "string",
    "basis": "string",
    "message": "string",
    "line": "Int64",
    "after_repair": "bool",
}


def traces(results: Sequence[TraceResult]) -> pd.DataFrame:
    finals = (next(each for each in result.diagnoses if each.final) for result in results)
    return _frame(
        (vars(final) | vars(result) for result, final in zip(results, finals, strict=True)), _TRACES
    )


def attempts(diagnoses: Sequence[Diagnosis]) -> pd.DataFrame:
    return _frame(map(_attempt_row, diagnoses), _ATTEMPTS)


def findings(diagnoses: Sequence[Diagnosis]) -> pd.DataFrame:
    """`attempt` is the row of the attempts frame that a finding belongs to."""
    rows = (
        vars(diagnosis)
        | vars(finding)
        | {"attempt": row, "primary": not at and bool(diagnosis.category)}
        for row, diagnosis in enumerate(diagnoses)
        for at, finding in enumerate(diagnosis.findings)
    )
    return _frame(rows, _FINDINGS)


def categories(attempts: pd.DataFrame) -> pd.DataFrame:
    """`share` is of all attempts, so the shares and the pass rate sum to one."""
    caused = attempts.dropna(subset="category").assign(
        fail=lambda rows: rows["verdict"] == Verdict.FAIL.value,
        unverified=lambda rows: rows["verdict"] == Verdict.UNVERIFIED.value,
    )
    table = caused.groupby(["category", "owner"], as_index=False).agg(
        count=("trace", "size"),
        fail=("fail", "sum"),
        unverified=("unverified", "sum"),
        example=("trace", "first"),
    )
    table = table.astype({"count": "int64", "fail": "int64", "unverified": "int64"})
    table.insert(3, "share", table["count"] / len(attempts))
    return table.sort_values(["count", "category"], ascending=[False, True], ignore_index=True)


def _attempt_row(diagnosis: Diagnosis) -> dict[str, Any]:
    primary = diagnosis.findings[0] if diagnosis.category else None
    repaired = diagnosis.repaired
    return vars(diagnosis) | {
        "message": primary and primary.message,
        "line": primary and primary.line,
        "repaired_verdict": repaired and repaired.verdict,
        "repaired_category": repaired and repaired.category,
    }


def _frame(rows: Iterable[dict[str, Any]], dtypes: dict[str, str]) -> pd.DataFrame:
    columns: dict[str, list[Any]] = {name: [] for name in dtypes}
    for row in rows:
        for name, values in columns.items():
            value = row[name]
            values.append(str(value) if isinstance(value, str) else value)  # enums become plain
    return pd.DataFrame(
        {name: pd.Series(values, dtype=dtypes[name]) for name, values in columns.items()}
    )
