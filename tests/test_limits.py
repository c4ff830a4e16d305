"""Past a limit, the refusal names it and costs no other file."""

import gzip
import io
import json
import zipfile

import pandas as pd
import pytest

import tracereplay
from tests.support import SAMPLES, SWISH, SWISH_REFERENCE, plain_model
from tracereplay.ingest import limits

PAGE = (SAMPLES / "recovery.html").read_text()
PADDING = "y = 1\n" * 50_000


def record(**fields):
    return json.dumps({"kernel_code": SWISH} | fields).encode()


def nested_chat(depth):
    reply = [{"role": "assistant", "content": "CONTENT"}]
    content = "[" * depth + json.dumps(plain_model("return x")) + "]" * depth
    return json.dumps(reply).replace('"CONTENT"', content).encode()


def archive():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("header.json", " " * 200_000)
    return data.getvalue()


def findings(folder, content):
    """Of the first file. The honest one beside it must be untouched."""
    if content is not None:
        (folder / "a").write_bytes(content)
    (folder / "b").write_bytes(record(kernel_code=plain_model("return x")))
    *refused, other = tracereplay.diagnose(folder, depth="static").diagnoses
    assert other.category == "stub.no_kernel"
    assert {each.verdict for each in refused} == {"unverified"}
    return " ".join(finding.message for each in refused for finding in each.findings)


def test_a_huge_file_is_not_opened(tmp_path):
    with (tmp_path / "a").open("wb") as sparse:
        sparse.truncate(1 << 40)
    assert "the file is over 2 GiB" in findings(tmp_path, None)


PAST_A_LIMIT = {
    "over 200 times its size": lambda: gzip.compress(bytes(10 << 20)) * 1000,
    "nested too deeply": lambda: b"[" * 100_000,
    "malformed: it is nested too deeply": lambda: nested_chat(800),
    "nested over 500 deep": lambda: PAGE.replace("</body>", "<div></b>" * 100_000).encode(),
    "the rest is not read": lambda: b'[{"role": "user"}]\n' + b"{x\n" * 100_000,
    "the code has 300,000 characters": lambda: record(kernel_code=PADDING),
    "the log's reference has": lambda: record(reference_code=SWISH_REFERENCE + PADDING),
    "no nesting was found": lambda: record(
        kernel_code="class ModelNew:\n def f(self):\n" + " if x:\n y = 1\n" * 5000
    ),
}


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_a_limit_is_named(tmp_path, words):
    assert words in findings(tmp_path, PAST_A_LIMIT[words]())


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b" " * 200_000),
        archive,
        lambda: pd.DataFrame({"kernel_code": [SWISH] * 1000}).to_parquet(),
    ],
    ids=["gzip", "zip", "parquet"],
)
def test_the_size_limit_holds_after_unpacking(tmp_path, monkeypatch, make):
    monkeypatch.setattr(limits, "FILE_BYTES", 100_000)
    assert "unpacks to over" in findings(tmp_path, make())


def test_the_stated_depth_of_json_is_read(tmp_path):
    (tmp_path / "log").write_bytes(nested_chat(200))
    assert tracereplay.diagnose(tmp_path, depth="static").diagnoses[0].category == "stub.no_kernel"
