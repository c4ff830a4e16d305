"""What KernelBench's evaluator says of one kernel, and a problem's file in its checkout."""

from pathlib import Path

from tracereplay.ingest.document import UnreadableError
from tracereplay.ingest.loading import load
from tracereplay.ingest.values import Json, label
from tracereplay.model.trace import Attempt

_FOLDERS_UP = 4
_EXPLAINING = (
    "error",
    "compilation_error",
    "correctness_issue",
    "max_difference",
    "cuda_error",
    "other_error",
)


def with_result(attempt: Attempt, result: object) -> Attempt:
    if not isinstance(result, dict) or "correctness" not in result:
        return attempt
    said: Json = result | (result["metadata"] if isinstance(result.get("metadata"), dict) else {})
    lines = [f"{key}: {text}" for key in _EXPLAINING if (text := label(said, key))]
    if error := label(said, "runtime_error"):
        lines.append(f"runtime_error: {error}")
    if kind := label(said, "compilation_error_name"):
        lines.append(f"{kind}: {label(said, 'compilation_error') or ''}")
    recorded = "pass" if result["correctness"] else "fail"
    return attempt.model_copy(update={"recorded": recorded, "recorded_text": "\n".join(lines)})


def problem_near(run_folder: Path, level: int, number: int) -> tuple[str, str] | None:
    """Its name and source, where the run still lies in the checkout that made it."""
    for root in run_folder.resolve().parents[:_FOLDERS_UP]:
        paths = list(root.glob(f"KernelBench/level{level}/{number}_*.py"))
        if len(paths) == 1:
            try:
                return paths[0].stem, load(paths[0]).text
            except UnreadableError:
                return None
    return None
