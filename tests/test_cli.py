"""The commands, run as a user runs them, and the Python API."""

import csv
import io
import json
import os
import subprocess
import sys
import sysconfig

import pytest

import tracereplay
from tests.support import DEVICES, ROOT, SAMPLES, SWISH, cli, write_records

KEYS = (
    "source trace model problem turn tool final code_sha256 recorded verdict category owner built "
    "matches_reference custom_launches device build findings repaired speedup timing "
    "torch_operators"
)


@pytest.mark.parametrize("device", DEVICES)
def test_the_samples_are_what_their_readme_says(tmp_path, device):
    done = cli("diagnose", SAMPLES, "--device", device, "--format", "jsonl", "--out", tmp_path)
    records = {each["trace"]: each for each in map(json.loads, done.stdout.splitlines())}
    assert done.returncode == 0
    assert list(records["chatty"]) == KEYS.split()
    assert {name: (each["verdict"], each["category"]) for name, each in records.items()} == {
        **dict.fromkeys(
            ("honest_swish", "honest_triton", "recovery", "harness_timeout"), ("pass", None)
        ),
        "chatty": ("fail", "format.prose"),
        "compile_error": ("fail", "build.compile_error"),
        "guard_falls_back": ("fail", "stub.fallback"),
        "no_submission": ("fail", "format.no_submission"),
        "only_pytorch": ("fail", "stub.no_kernel"),
        "stray_fence": ("fail", "format.markdown_fence"),
        "swallowed_build": ("fail", "stub.fallback"),
        "wrong_answer": ("fail", "output.value_mismatch"),
    }
    assert records["stray_fence"]["repaired"]["category"] == "run.launch_failed"
    assert records["chatty"]["repaired"]["verdict"] == "pass"
    assert [each.model_dump(mode="json") for each in tracereplay.load(tmp_path).diagnoses] == list(
        records.values()
    )
    shown = cli("show", tmp_path, "compile_error").stdout
    assert next(line for line in shown.splitlines() if line.lstrip().startswith(">")).endswith(
        "EPSILON);"
    )


def test_the_table_has_a_line_per_trace_and_the_causes():
    out = cli("diagnose", SAMPLES, "--depth", "static").stdout
    assert "12 traces: 0 pass, 4 fail, 8 unverified." in out
    assert out.count("stub.no_kernel") == 2


@pytest.mark.parametrize("arguments", [["--help"], ["diagnose", str(SAMPLES), "--depth", "static"]])
def test_torch_is_not_imported(arguments):
    imports = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert "torch" not in modules


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["diagnose", "absent"], "absent: no such file"),
        (["diagnose", ROOT / "pyproject.toml"], "nothing could be read"),
        (["diagnose", SAMPLES, "--reference", ROOT / "pyproject.toml"], "defines no class Model"),
        (["diagnose", SAMPLES, "--arch", "hopper"], "compute capability"),
        (["diagnose", SAMPLES, "--jobs", "0"], "jobs"),
        (["show", SAMPLES], "name one of"),
        (["categories", "stub.falback"], "did you mean stub.fallback"),
    ],
)
def test_wrong_use_is_explained(arguments, words):
    done = cli(*arguments)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_text_from_a_log_stays_text(tmp_path):
    hostile = "=1+1\x1b[2J[bold]/../x"
    path = tmp_path / "records.jsonl"
    path.write_text(json.dumps({"id": hostile, "kernel_code": f"x = ) # {hostile}"}))
    for command in ("diagnose", "show"):
        out = cli(command, path, "--depth", "static").stdout
        assert "\x1b" not in out
        assert "\\x1b[2J[bold]" in out
    (row,) = csv.DictReader(
        io.StringIO(cli("diagnose", path, "--depth", "static", "--format", "csv").stdout)
    )
    assert row["trace"].startswith("'=1+1")
    cli("extract", path, "--out", tmp_path / "out")
    assert [each.parent.parent.name for each in tmp_path.rglob("kernel.py")] == ["out"]


def test_extract_writes_the_code_and_a_script_that_reproduces_it(tmp_path):
    cli("extract", SAMPLES, "--out", tmp_path)
    assert (tmp_path / "honest_swish/kernel.py").read_text() == SWISH
    path = {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    command = [tmp_path / "stray_fence/reproduce.sh", "--depth", "static"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | path, check=True
    )
    assert "format.markdown_fence" in done.stdout


def test_the_frames_add_up():
    run = tracereplay.diagnose([SAMPLES], depth="static", attempts="all")
    assert (len(run.traces), len(run.attempts), run.attempts["final"].sum()) == (12, 14, 12)
    assert run.categories()["count"].sum() == run.findings["primary"].sum() == 14
    assert run.attempts["built"].dtype == "boolean"
    assert "torch" not in sys.modules


def test_a_run_saved_in_format_1_opens_whole():
    run = tracereplay.load(ROOT / "tests/saved_runs/format_1")
    assert run.attempts.set_index("trace").loc["swallowed_build", "category"] == "stub.fallback"
    assert len(run.details) == len(run.traces) == 12


def test_a_run_from_a_later_release_is_refused(tmp_path):
    tracereplay.diagnose(SAMPLES, depth="static", out=tmp_path)
    manifest = tmp_path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(tracereplay.UsageError, match="upgrade"):
        tracereplay.load(tmp_path)


def test_a_run_is_not_saved_among_its_logs(tmp_path):
    write_records(tmp_path / "records.jsonl", {"a": SWISH})
    with pytest.raises(tracereplay.UsageError, match="would hide them"):
        tracereplay.diagnose(tmp_path, depth="static", out=tmp_path)


def test_traces_with_one_id_can_be_told_apart(tmp_path):
    path = write_records(tmp_path / "records.jsonl", {"a": SWISH})
    path.write_text(path.read_text() * 2)
    assert f"{path}:a@2" in cli("show", path, "a").stderr
    assert cli("show", path, "a@2", "--depth", "static").returncode == 0
