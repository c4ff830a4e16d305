"""Prints precision and recall per family of causes, on labelled records.

Usage: python -m benchmarks.accuracy [RECORDS.jsonl] [--device cpu] [--timeout 20]

A record has an `id`, and `expected: {verdict, category}`. Without a file, the cases of tests/cases
are used. A family is recalled only where the category itself is right.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

import tracereplay
from benchmarks import corpus
from tests import cases


def scores(labels, attempts):
    """A row per family. Passes are a family, so a false alarm lowers its recall."""
    rows = attempts.set_index("trace")[["verdict", "category"]].join(labels.add_suffix("_label"))
    names = rows[["category", "category_label"]].fillna("pass")
    families = names.map(lambda name: name.partition(".")[0])
    right = (rows["verdict"] == rows["verdict_label"]) & (
        names["category"] == names["category_label"]
    )
    table = pd.DataFrame(
        {
            "labelled": right.groupby(families["category_label"]).size(),
            "precision": right.groupby(families["category"]).mean(),
            "recall": right.groupby(families["category_label"]).mean(),
        }
    )
    return table.rename_axis("family"), rows[~right]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, nargs="?")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--timeout", type=float, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.records or corpus.write(cases.records(), Path(folder, "cases.jsonl"))
        records = [json.loads(line) for line in path.read_text().splitlines()]
        run = tracereplay.diagnose(path, device=arguments.device, timeout=arguments.timeout)
    labels = pd.DataFrame.from_dict(
        {each["id"]: each["expected"] for each in records}, orient="index"
    )
    table, wrong = scores(labels, run.attempts)
    print(f"{len(records) - len(wrong)} of {len(records)} right, on {run.machine}")
    print(table.round(2).to_string())
    sys.exit(wrong.to_string() if len(wrong) else 0)


if __name__ == "__main__":
    main()
