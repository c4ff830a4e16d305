import os
from contextlib import closing
from pathlib import Path

import pytest

import tracereplay
from tests.support import SHARED, write_records
from tracereplay.model.options import Options
from tracereplay.model.progress import Progress
from tracereplay.replay.gpus import find_gpus
from tracereplay.replay.station import Station


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not find_gpus():
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("shared") and not (SHARED / "corpus").is_dir():
        pytest.skip("needs the corpus in ../shared")
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("is slow; pass --slow")


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """One cache for the whole suite, and never the user's own unless it is named."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    folder = os.environ.get("TRACEREPLAY_TEST_CACHE") or common / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRACEREPLAY_CACHE_DIR", str(folder))
        yield Path(folder)


@pytest.fixture(scope="session")
def emulator(cache_dir):
    """Its library, in the suite's cache."""
    with closing(Station(Options(device="cpu"), Progress())) as station:
        return station.builder.outfitter.emulator()


@pytest.fixture(scope="session")
def diagnose(tmp_path_factory):
    """Diagnoses named submissions in one run."""

    def run(submissions, reference=None, **options):
        path = tmp_path_factory.mktemp("records") / "records.jsonl"
        write_records(path, submissions, reference)
        diagnoses = tracereplay.diagnose(path, **{"fresh": True} | options).diagnoses
        return {diagnosis.trace: diagnosis for diagnosis in diagnoses}

    return run
