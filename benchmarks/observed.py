"""Sets a saved run of CUDA-L1's h100.json beside what was observed of its kernels on an H200.

Usage: python -m benchmarks.observed CORPUS RUN
"""

import json
import sys
from pathlib import Path

import pandas as pd

import tracereplay


def main():
    source, saved = sys.argv[1:]
    run = tracereplay.load(saved)
    diagnoses = {each.problem: each for each in run.diagnoses}
    rows = []
    for row in map(json.loads, Path(source, "cuda-l1/observed.jsonl").read_text().splitlines()):
        ours = diagnoses[f"level_{row['level_id']}_problem_{row['task_id']}"]
        shows_build = any(finding.category.family == "build" for finding in ours.findings)
        rows.append((row["own_kernel_launched"], ours.verdict, ours.category, shows_build))
    table = pd.DataFrame(rows, columns=["launched", "verdict", "category", "shows_build"])
    print(run.machine)
    print(table.value_counts(dropna=False).to_string())


if __name__ == "__main__":
    main()
