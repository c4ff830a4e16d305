"""Seeded properties of the readers: a log survives how people save it, and no damage raises."""

import gzip
import json
import random
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracereplay
from tests.support import SAMPLES, SWISH, SWISH_REFERENCE, turn
from tracereplay.ingest.files import read_file

TOOLS = ("compile_kernel", "run_correctness", "static_check")
CODE = st.text(st.characters(codec="utf-8", exclude_characters="\xa0"), max_size=40)
TURNS = st.lists(st.tuples(CODE, st.sampled_from(TOOLS), st.booleans()), min_size=1, max_size=12)
HABITS = {
    "a title": lambda text: "Run 7, for review\n\n" + text,
    "blank lines": lambda text: re.sub(r"\n(?=turn \d|reasoning|call →|result ←)", "\n\n", text),
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
}


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    TURNS,
    st.sets(st.sampled_from(list(HABITS))),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_a_rendered_log_is_read_back(tmp_path_factory, turns, habits, encoding, is_packed):
    calls = [*turns, (SWISH, "submit_kernel", True)]
    text = "".join(
        turn(n, code, f"{tool} {'PASSED' if ok else 'FAILED'}", tool=tool, final=n == len(turns))
        for n, (code, tool, ok) in enumerate(calls)
    )
    for name, habit in HABITS.items():
        text = habit(text) if name in habits else text
    path = tmp_path_factory.getbasetemp() / "rendered"
    path.write_bytes((gzip.compress if is_packed else bytes)(text.encode(encoding)))
    (trace,) = read_file(path)
    assert [(each.code, each.tool, each.recorded == "pass") for each in trace.attempts] == calls


def mutated(data, chance):
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(data) + 1)
        end, source = start + chance.choice([0, 1, 9, 200]), chance.randrange(len(data) + 1)
        piece = chance.choice([b"", b"\n", b'"', b"<", b"9" * 30, chance.randbytes(1), None])
        data = data[:start] + (data[source : source + 150] if piece is None else piece) + data[end:]
    return data


TABLE = pd.DataFrame({"kernel_code": [SWISH] * 2, "ref_code": SWISH_REFERENCE, "level": 1})
FORMS = {
    "scraped": (SAMPLES / "stray_fence.txt").read_bytes,
    "copied": (SAMPLES / "wrong_answer.txt").read_bytes,
    "page": (SAMPLES / "recovery.html").read_bytes,
    "records": (SAMPLES / "records.jsonl").read_bytes,
    "csv": lambda: TABLE.to_csv().encode(),
    "parquet": TABLE.to_parquet,
    "gzip": lambda: gzip.compress(json.dumps({"kernel_code": SWISH}).encode(), mtime=0),
}
MUTANTS = 100


@pytest.mark.parametrize("form", FORMS)
def test_every_mutant_gets_a_result(tmp_path, form):
    chance, whole = random.Random(0), FORMS[form]()
    paths = [tmp_path / str(number) for number in range(MUTANTS)]
    for path in paths:
        path.write_bytes(mutated(whole, chance))
    run = tracereplay.diagnose(paths, depth="static", attempts="all", out=tmp_path / "run")
    assert run.traces["source"].nunique() == MUTANTS
