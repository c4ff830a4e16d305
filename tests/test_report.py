"""The report's tables, and its formats."""

import csv
import io
import json
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import tracereplay
from tests.releases import release, result, run_of
from tests.support import HOSTILE, ROOT, cli, hostile_log
from tracereplay.model.diagnosis import Repaired
from tracereplay.run import TABLES

SAVED = ROOT / "tests/saved_runs/format_1"


def rows(run, table, by=()):
    frame = run.table(table, by).astype(object)
    return frame.where(frame.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("by", [(), "model,level", "owner", "turn,problem"])
@pytest.mark.parametrize("table", TABLES)
def test_columns_and_dtypes_do_not_depend_on_the_run(table, by):
    runs = tracereplay.load(SAVED), release((2, "pass"), speedup=2.0), release((1, "log.truncated"))
    first, *others = (run.table(table, by).dtypes.to_dict() for run in runs)
    assert others == [first, first]


def test_shares_are_of_the_group():
    outcomes = [("a", "pass"), ("a", "format.prose"), (None, "format.prose")]
    run = run_of([result(f"p{at}", outcome, model=m) for at, (m, outcome) in enumerate(outcomes)])
    assert run.categories(by="model")["share"].tolist() == [0.5, 1]
    assert rows(run, "summary", "model") == [["a", 2, 1, 1, 0, 0.5], [None, 1, 0, 1, 0, 0]]


def test_the_funnel_never_takes_unchecked_for_passed():
    run = release((3, "pass"), (1, "format.prose"), (1, "stub.no_kernel"), (2, "stub.fallback"))
    assert rows(run, "funnel") == [
        ["submitted", 7, 0, 0],
        ["parses", 6, 1, 0],
        ["builds", 5, 0, 1],
        ["runs", 5, 0, 1],
        ["matches", 5, 0, 1],
        ["own kernel", 3, 3, 0],
    ]


def test_speed_is_a_median_a_geometric_mean_and_shares_of_all_problems():
    timed = [result("a", speedup=8.0), result("a", sample=1, speedup=0.5), result("b", speedup=2.0)]
    run = run_of([*timed, result("c"), result("d", "format.prose")])
    assert rows(run, "speed") == [[4, 4, 3, 2, pytest.approx(2), 0.375, 0.125]]
    assert rows(release((2, "pass")), "speed") == [[2, 2, 0, None, None, None, None]]


def test_labels_repairs_and_cost():
    def repaired(verdict, category):
        fields = {"repairs": ["format.prose"], "built": True, "matches_reference": None}
        return Repaired(**fields, verdict=verdict, category=category)

    run = run_of(
        [
            result("a", "format.prose", recorded="fail", repaired=repaired("pass", None)),
            result("b", "format.prose", recorded="fail", repaired=repaired("fail", "run.crash")),
            result("c", "stub.fallback", recorded="pass"),
            result("d", "environment.no_gpu", recorded="pass"),
        ]
    )
    assert rows(run, "repairs") == [["format.prose", 2, 2, 1, 1, 0, "run.crash"]]
    assert [row[2:4] for row in rows(run, "recorded")] == [
        ["right", 2],
        ["wrong", 1],
        ["unchecked", 1],
    ]
    assert rows(run, "cost")[0] == ["format.prose", 2, 20, 10, 200, 100]
    assert rows(run, "unchecked") == [["environment.no_gpu", 1, "d#0"]]


def test_a_working_kernel_that_was_lost_is_listed():
    early, last = result("a", final=False), result("a", "format.prose", turn=2)
    run = run_of([last.model_copy(update={"diagnoses": early.diagnoses + last.diagnoses})])
    assert rows(run, "lost") == [["a#0", 1, 2, "format.prose"]]


def test_every_format_gives_the_same_counts(tmp_path):
    for suffix in ("csv", "json", "md", "parquet", "txt"):
        assert (
            cli("report", SAVED, "--by", "level", "--out", tmp_path / f"r.{suffix}").returncode == 0
        )
    counts = tracereplay.load(SAVED).categories("level")["count"].tolist()
    assert pd.read_csv(tmp_path / "r.csv")["count"].tolist() == counts
    assert pd.read_parquet(tmp_path / "r.parquet")["count"].tolist() == counts
    report = json.loads((tmp_path / "r.json").read_text())
    assert [row["count"] for row in report["categories"]] == counts
    for suffix in ("md", "txt"):
        assert "12 traces: 0 pass" in (tmp_path / f"r.{suffix}").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["report", SAVED, "--by", "modle"], "only by model"),
        (["report", SAVED, "--table", "funel"], "no table 'funel'"),
        (["report", SAVED, "--out", ROOT], "is a folder"),
        (["report", SAVED, "--out", "report.xlsx"], "the formats are"),
        (["report", ROOT / "absent.csv", "--out", ROOT / "absent.csv"], "is being read"),
        (["diagnose", SAVED], "is a saved run"),
        (["report", ROOT / "pyproject.toml", "--depth", "static"], "nothing could be read"),
    ],
)
def test_wrong_use_is_explained(arguments, words):
    done = cli(*arguments)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_text_from_a_log_stays_text_in_every_output(tmp_path):
    run = tmp_path / "run"
    tracereplay.diagnose(hostile_log(tmp_path), depth="static", out=run)
    files = ["--junit", tmp_path / "gate.xml", "--summary", tmp_path / "gate.md"]
    commands = [
        ["report", run, "--by", "model,problem"],
        ["compare", run, run, "--table", "problems"],
    ]
    for command in [*commands, ["gate", run, "--baseline", run, "--max", "python=0", *files]]:
        out = cli(*command).stdout
        assert ("\x1b" in out, "\u202e" in out, "[bold]" in out) == (False, False, True)
    assert "<img" in ElementTree.parse(tmp_path / "gate.xml").find(".//failure").text
    pages = [(tmp_path / "gate.md").read_text()]
    for command in commands:
        cells = [
            c
            for row in csv.reader(io.StringIO(cli(*command, "--format", "csv").stdout))
            for c in row
        ]
        assert any(cell.startswith("'=1+1") for cell in cells)
        assert not any(cell.startswith("=") or "\x1b" in cell for cell in cells)
        assert json.dumps(HOSTILE) in cli(*command, "--format", "json").stdout
        pages.append(cli(*command, "--format", "markdown").stdout)
    for page in pages:
        blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(page)
        inline = [token for block in blocks for token in block.children or ()]
        assert {token.type for token in inline} == {"text"}
        assert any(
            "<img src=x onerror=alert(1)>|**b** [a](http://x) `c`" in t.content for t in inline
        )
