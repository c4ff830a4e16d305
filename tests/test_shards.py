"""`--shard`, and the commands that take the shards together."""

import shutil

import pytest

import tracereplay
from tests.support import SAMPLES, cli


def save(folder, shard, logs=SAMPLES, **options):
    tracereplay.diagnose(logs, **{"depth": "static"} | options, shard=shard, out=folder)
    return folder


@pytest.mark.parametrize("count", [1, 5, 13])
def test_the_shards_add_up_to_the_run(tmp_path, count):
    whole = tracereplay.diagnose(SAMPLES, depth="static")
    for index in range(1, count + 1):
        save(tmp_path / str(index), f"{index}/{count}")
    joined = tracereplay.load(tmp_path)
    assert (joined.results, list(joined.details)) == (whole.results, whole.details)


def test_report_and_gate_take_them_together(tmp_path):
    one, two = tmp_path / "shards/one", tmp_path / "shards/two"
    assert cli("diagnose", SAMPLES, "--depth", "static", "--shard", "1/2", "--out", one).stdout
    save(two, "2/2", shutil.copytree(SAMPLES, tmp_path / "elsewhere"))
    whole = cli("report", SAMPLES, "--depth", "static", "--format", "csv").stdout
    assert cli("report", two, one, "--format", "csv").stdout == whole != ""
    assert cli("gate", one, two, "--baseline", one.parent, "--max", "stub=0").returncode == 1
    assert "format.markdown_fence" in cli("show", one.parent, "stray_fence").stdout
    alone = cli("gate", one, "--max", "stub=9")
    assert (alone.returncode, "lacks shard 2/2" in alone.stderr) == (2, True)
    with pytest.raises(tracereplay.UsageError, match="only shard 1/2"):
        tracereplay.gate(tracereplay.load(one), max={"stub": 9})


def test_a_shard_with_no_traces_is_no_error():
    done = cli("diagnose", SAMPLES, "--depth", "static", "--shard", "13/13")
    assert (done.returncode, "0 traces" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"shard": "1/2"}, "both shard 1/2"),
        ({"shard": "2/3"}, "different runs"),
        ({"shard": "2/2", "logs": SAMPLES / "records.jsonl"}, "different runs"),
        ({"shard": "2/2", "tolerance": 1}, "differ in --tolerance"),
        ({"shard": None}, "a whole run"),
    ],
)
def test_what_does_not_belong_together_is_refused(tmp_path, other, words):
    folders = [save(tmp_path / "a", "1/2"), save(tmp_path / "b", **other)]
    with pytest.raises(tracereplay.UsageError, match=words):
        tracereplay.load(folders)


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "a/b"])
def test_a_shard_is_numbered_from_one(shard):
    with pytest.raises(tracereplay.UsageError, match="from 1 to N"):
        tracereplay.diagnose(SAMPLES, depth="static", shard=shard)
