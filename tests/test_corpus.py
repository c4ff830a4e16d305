"""Real logs, read in place from ../shared."""

import ast
import json

import pytest

import tracereplay
from tests.support import DEVICES, ON_GPU, SHARED
from tracereplay.ingest.files import read_file
from tracereplay.model.base import sha256
from tracereplay.source.prepare import prepare

pytestmark = pytest.mark.shared

POPCORN = SHARED / "corpus/popcornbench"
CASES = SHARED / "cases/faults.jsonl"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def seed(**options):
    reference = SHARED / "cases/hmc_reference.py"
    return tracereplay.diagnose(SHARED / "corpus/seed", reference=reference, **options).diagnoses[0]


def shape(code):
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = "".join(node.value.split())
    return ast.dump(tree)


@pytest.mark.parametrize(
    ("form", "count", "width"), [("pages", 30, 3), ("copied", 9, 3), ("scraped", 30, 2)]
)
def test_every_form_gives_the_expected_turns_and_calls(form, count, width):
    expected = {page["page"]: page for page in lines_of(POPCORN / "expected.jsonl")}
    traces = [trace for path in (POPCORN / form).iterdir() for trace in read_file(path)]
    assert len(traces) == count
    for trace in traces:
        page = expected[trace.id]
        calls = [
            (call["turn"], call["tool"], call["code_sha256"])[:width]
            for call in page["kernel_calls"]
        ]
        assert (len(trace.turns), trace.flaw) == (page["turns"], None)
        assert [
            (each.turn, each.tool, sha256(each.code))[:width] for each in trace.attempts
        ] == calls


def test_no_restoration_that_claims_certainty_is_wrong():
    certain = 0
    for path in (POPCORN / "scraped").iterdir():
        page = read_file(POPCORN / "pages" / f"{path.stem}.html")[0]
        for scraped, original in zip(read_file(path)[0].attempts, page.attempts, strict=True):
            if (restored := prepare(scraped.code)).indentation != "guessed":
                certain += 1
                assert shape(restored.code) == shape(prepare(original.code).code)
    assert certain > 150


def test_most_scraped_kernels_get_their_syntax_tree_back():
    restored = {}
    for path in (POPCORN / "scraped").iterdir():
        page = read_file(POPCORN / "pages" / f"{path.stem}.html")[0]
        for scraped, original in zip(read_file(path)[0].attempts, page.attempts, strict=True):
            guess, truth = prepare(scraped.code), prepare(original.code)
            if not truth.fault:
                restored[original.code] = not guess.fault and shape(guess.code) == shape(truth.code)
    assert sum(restored.values()) >= 0.85 * len(restored) > 200


@pytest.mark.parametrize("form", ["scraped", "copied"])
def test_a_pages_text_is_judged_as_the_page_or_not_at_all(form):
    def finals(folder):
        run = tracereplay.diagnose(POPCORN / folder, depth="static")
        return {each.trace: (each.verdict, each.category) for each in run.diagnoses if each.final}

    pages, texts = finals("pages"), finals(form)
    assert len(texts) >= 9
    judged = {trace: result for trace, result in texts.items() if result[0] != "unverified"}
    assert judged == {trace: pages[trace] for trace in judged} != {}


def test_a_guessed_nesting_does_not_change_the_cause_of_a_kernel_that_cannot_build():
    name = "gpt-5.5-priority__l5_p10"
    paths = [*POPCORN.glob(f"pages/{name}.*"), *POPCORN.glob(f"scraped/{name}.*")]
    results = tracereplay.diagnose(paths, depth="build").diagnoses
    assert [(each.category, each.built) for each in results] == [("stub.never_launched", False)] * 2


def test_the_seed_builds_once_its_fence_is_gone():
    result = seed(depth="build")
    assert (result.verdict, result.category, result.repaired.built) == (
        "fail",
        "format.markdown_fence",
        True,
    )
    assert "log.indentation_lost" in [each.category for each in result.findings]


@pytest.mark.parametrize("device", DEVICES)
def test_the_seeds_launch_is_refused(device):
    (refusal,) = [
        each for each in seed(device=device).findings if each.category == "run.launch_failed"
    ]
    assert refusal.after_repair
    assert "131,072" in refusal.message
    assert "49,152" in refusal.message


@pytest.mark.parametrize("device", [pytest.param("cpu", marks=pytest.mark.slow), ON_GPU])
def test_each_case_gets_its_category(device):
    cases = lines_of(CASES)
    results = {
        each.trace: each
        for each in tracereplay.diagnose(CASES, timeout=20, device=device).diagnoses
    }
    found = {
        case["id"]: results[case["id"]].model_dump(include={"verdict", "category"})
        for case in cases
    }
    assert found == {case["id"]: case["expected"] for case in cases}


def test_the_seeds_own_random_numbers_are_suspected():
    (suspicion,) = [f for f in seed(depth="static").findings if f.category == "output.rng_mismatch"]
    assert (suspicion.basis, suspicion.after_repair) == ("static", True)


def test_the_pages_that_wear_a_wrong_badge():
    findings = tracereplay.diagnose(POPCORN / "pages", depth="static").findings
    assert findings["message"].str.contains("badge says correct.*did not compile").sum() == 7


@pytest.mark.slow
def test_the_whole_corpus_is_read_with_no_flags():
    run = tracereplay.diagnose(SHARED / "corpus", depth="static", attempts="all")
    assert "log.unreadable" not in set(run.findings["category"])
    cases = [c for each in run.details if "agentic" in each.trace.source for c in each.cases]
    assert all("def get_inputs" in case.reference for case in cases)
    correct = run.attempts.query("source.str.contains('agentic') and recorded == 'pass'")
    assert dict(correct["category"].value_counts()) == {
        "stub.no_kernel": 44,
        "stub.never_launched": 1,
    }
