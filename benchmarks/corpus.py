"""The real kernels that the benchmarks use, as flat records."""

import json
import re
from pathlib import Path

import tracereplay


def submissions(corpus: Path):
    """Each one's origin, name, code and reference."""
    for origin, read in (("pages", _pages), ("agentic", _agentic), ("cuda-l1", _cuda_l1)):
        yield from ((origin, *found) for found in read(corpus))


def kernels(corpus: Path) -> list[dict[str, str]]:
    """Every distinct submission that defines a CUDA kernel and asks torch to build it."""
    found: dict[str, dict[str, str]] = {}
    for origin, name, code, reference in submissions(corpus):
        if code and "__global__" in code and re.search(r"\bload(_inline)?\(", code):
            record = {"id": f"{origin}/{name}", "kernel_code": code, "reference_code": reference}
            found.setdefault(code, record)
    return list(found.values())


def write(records: list[dict[str, str]], path: Path) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def _pages(corpus):
    run = tracereplay.diagnose(corpus / "popcornbench/pages", depth="static")
    for detail in run.details:
        for index, attempt in enumerate(detail.trace.attempts):
            yield f"{detail.trace.id}/{index}", attempt.code, None


def _agentic(corpus):
    for path in sorted(corpus.glob("kernelbench-agentic/*/gen_results.json")):
        for level, problems in json.loads(path.read_text())["levels"].items():
            for number, problem in problems.items():
                for index, turn in enumerate(problem.get("turns", [problem])):
                    name = f"{path.parent.name}/{level}/{number}/{index}"
                    yield name, turn.get("extracted_code"), _last_reference(problem["prompt"])


def _last_reference(prompt):
    """The prompt shows an example first."""
    start = prompt.rindex("\nimport torch\n")
    return re.match(r"(?s).*?def get_init_inputs.*?\n(?=\S|\Z)", prompt[start:])[0]


def _cuda_l1(corpus):
    for row in map(json.loads, (corpus / "cuda-l1/h100.json").read_text().splitlines()):
        yield f"{row['level_id']}/{row['task_id']}", row["custom_code"], row["ref_code"]
