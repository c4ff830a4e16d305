"""The comparison of two releases, and the gate."""

import itertools
import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracereplay
from benchmarks.gate import simulate
from tests.releases import release, result, run_of
from tests.support import SAMPLES, cli
from tracereplay import store
from tracereplay.analysis.paired import Estimate

GOOD = release((40, "pass"))
WORSE = release((30, "pass"), (7, "stub.fallback"), (3, "build.compile_error"))
OUTAGE = release((30, "pass"), (10, "harness.timeout"))
OUTCOMES = ["pass", "stub.fallback", "format.prose", "harness.timeout", "problem.broken"]


@pytest.fixture
def saved(tmp_path):
    for name, run in {"good": GOOD, "worse": WORSE, "outage": OUTAGE}.items():
        store.save(run, tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("good --baseline good", 0, "gate: pass"),
        ("worse --baseline good", 1, "stub.fallback (-17.5 points)"),
        ("outage --baseline good", 3, "run p30#0, p31#0"),
        ("worse --max stub=6", 1, "found in 7 of 40"),
        ("worse --max stub=7 --min-pass-rate 75%", 0, "it is 75.0%"),
        ("good --max stub=0 --max stub=9", 2, "two limits"),
        ("good --max stub=0 --depth static", 0, "--depth is not applied"),
        ("good", 2, "nothing to check"),
        ("good --max stubs=0", 2, "no category 'stubs'"),
        ("good --max stub", 2, "expected CATEGORY=N"),
        ("good --min-pass-rate nan", 2, "expected a share"),
        ("good --baseline absent", 2, "no such file"),
        ("good --policy absent.toml", 2, "absent.toml: No such file"),
    ],
)
def test_exit_codes_and_their_reasons(saved, arguments, code, words):
    done = cli("gate", *arguments.split(), cwd=saved)
    assert (done.returncode, words in " ".join((done.stdout + done.stderr).split())) == (code, True)


def test_junit_and_markdown_hold_every_check(saved):
    flags = "--max harness=0 --max format=0 --junit ci/gate.xml --summary ci/gate.md"
    assert cli("gate", "outage", "--baseline", "good", *flags.split(), cwd=saved).returncode == 1
    cases = ElementTree.parse(saved / "ci/gate.xml").iter("testcase")
    assert [case[0].tag for case in cases] == ["error", "failure", "system-out"]
    assert "| harness at most 0 | fail | found in 10 of 40" in (saved / "ci/gate.md").read_text()


def test_simulated_error_rates():
    assert simulate(500)["fail"] <= 0.05
    assert simulate(300, outage=0.05)["fail"] <= 0.02
    assert simulate(500, drop=0.10)["fail"] >= 0.80


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(-3, 3), max_size=8))
def test_the_p_value_is_that_of_trying_every_sign(thirds):
    sums = [sum(signs) for signs in itertools.product(*[(each, -each) for each in thirds])]
    estimate = Estimate.of([each / 3 for each in thirds], 3)
    assert estimate.p_value == pytest.approx(sum(s <= sum(thirds) for s in sums) / len(sums))
    assert estimate.interval[0] <= estimate.change <= estimate.interval[1]
    assert estimate.interval[0] < estimate.interval[1]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(*[st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from(OUTCOMES)), min_size=1)] * 2)
def test_the_causes_sum_to_the_change(old, new):
    runs = (run_of([result(*each, at) for at, each in enumerate(side)]) for side in (old, new))
    comparison = tracereplay.compare(*runs)
    assert comparison.causes["change"].sum() == pytest.approx(comparison.change, abs=1e-9)
    assert comparison.change == pytest.approx(comparison.new_rate - comparison.old_rate, abs=1e-9)


def test_compare_names_the_causes_and_the_problems(saved):
    found = json.loads(cli("compare", "good", "worse", "--format", "json", cwd=saved).stdout)
    assert (found["change"], found["lost"], found["won"]) == (-0.25, 10, 0)
    assert found["interval"][0] < -0.25 < found["interval"][1] < 0
    assert [(row["category"], row["change"]) for row in found["causes"]] == [
        ("stub.fallback", -0.175),
        ("build.compile_error", -0.075),
    ]
    assert (found["by_problem"][0]["problem"], found["by_problem"][0]["status"]) == ("p30", "lost")


@pytest.mark.parametrize(
    ("new", "old", "status"),
    [
        (release((30, "pass")), GOOD, "inconclusive"),
        (GOOD, OUTAGE, "pass"),
        (WORSE, OUTAGE, "inconclusive"),
        (release((25, "pass"), (5, "harness.timeout"), (10, "format.prose")), GOOD, "fail"),
        (release((30, "pass"), (10, "problem.broken")), GOOD, "pass"),
        (release((40, "problem.broken")), GOOD, "inconclusive"),
        (release((5, "pass")), release((5, "pass")), "inconclusive"),
        (release((995, "pass"), (5, "harness.timeout")), release((1000, "pass")), "inconclusive"),
    ],
)
def test_unknowns_are_bounded_and_broken_problems_leave(new, old, status):
    assert tracereplay.gate(new, old).status == status


def test_the_samples_that_it_asks_for_do_settle_it():
    few = release((5, "pass"))
    more = int(tracereplay.gate(few, few).checks[0].advice.split()[1])
    enough, short = release((5 + more, "pass")), release((4 + more, "pass"))
    assert tracereplay.gate(enough, enough).status == "pass"
    assert tracereplay.gate(short, short).status == "inconclusive"


def test_the_logs_word_is_taken_only_when_asked_and_never_for_a_harness_fault():
    unchecked = release((40, "environment.no_gpu"), recorded="pass")
    assert tracereplay.gate(unchecked, GOOD).status == "inconclusive"
    trusting = tracereplay.gate(unchecked, GOOD, trust_recorded=True)
    assert (trusting.status, "40 of 80 verdicts rest on the log" in trusting.notes[0]) == (
        "pass",
        True,
    )
    assert (
        tracereplay.gate(unchecked, max={"stub": 0}, trust_recorded=True).status == "inconclusive"
    )
    timed_out = release((40, "harness.timeout"), recorded="fail")
    assert tracereplay.gate(timed_out, GOOD, trust_recorded=True).status == "inconclusive"


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"max": {"stub.fallback": 99}}, "inconclusive"),
        ({"max": {"build": 0}}, "inconclusive"),
        ({"max": {"stub": 0}}, "fail"),
        ({"max": {"format": 3}}, "pass"),
        ({"max": {"harness": 0}}, "fail"),
        ({"min_pass_rate": 0.5}, "inconclusive"),
        ({"min_pass_rate": 0.9}, "fail"),
    ],
)
def test_a_static_run_settles_only_what_the_text_shows(settings, status):
    run = tracereplay.diagnose(SAMPLES, depth="static")
    assert tracereplay.gate(run, **settings).status == status


def test_nothing_checked_never_passes():
    nothing = release((3, "environment.no_gpu"))
    assert tracereplay.gate(nothing, min_pass_rate=0).status == "inconclusive"
    assert tracereplay.gate(nothing, nothing, margin="100%").status == "inconclusive"
    assert (
        tracereplay.gate(release((3, "problem.broken")), max={"stub": 0}).status == "inconclusive"
    )


def test_emulation_is_reported_and_can_be_refused():
    emulated = release((40, "pass"), device="cpu-emulated")
    decision = tracereplay.gate(emulated, GOOD)
    assert decision.status == "pass"
    assert decision.notes == (
        "40 of 80 verdicts came from CPU emulation, not from a GPU",
        "the runs differ in device: H100 against cpu-emulated",
    )
    assert tracereplay.gate(emulated, GOOD, require_gpu=True).status == "inconclusive"
    assert tracereplay.gate(GOOD, GOOD, require_gpu=True).status == "pass"


def test_problems_are_paired_by_name_level_id_or_reference():
    def side(stem, outcome, reference):
        return run_of(
            [
                result("relu", outcome, level=1, reference=reference),
                result("relu", "pass", level=2),
                result(None, outcome, trace="by-id"),
                result(None, outcome, trace=f"{stem}:4", reference="f" * 64),
            ]
        )

    comparison = tracereplay.compare(side("a", "pass", "1"), side("b", "format.prose", "2"))
    assert dict(comparison.problems[["problem", "status"]].to_numpy()) == {
        "level 1: relu": "lost",
        "by-id": "lost",
        "reference ffffffffffff": "lost",
        "level 2: relu": "same",
    }
    assert comparison.warnings == ["the runs differ in the reference of level 1: relu"]


@pytest.mark.parametrize(
    ("name", "text", "code", "words"),
    [
        ("gate.toml", "[max]\nstub.fallback = 6", 1, "stub.fallback at most 6"),
        ("pyproject.toml", "[tool.tracereplay]\nmin-pass-rate = 0.7", 0, "at least 70%"),
        ("gate.toml", "min_pas_rate = 0.7", 2, "did you mean min_pass_rate"),
        ("gate.toml", "max = { 'stub.falback' = 0 }", 2, "did you mean stub.fallback"),
        ("gate.toml", "max = { stub = true }", 2, "expected a count"),
        ("gate.toml", "trust_recorded = 'no'", 2, "expected true or false"),
        ("gate.toml", "margin = ", 2, "gate.toml: Invalid value"),
        ("gate.toml", "max = {stub = 0}\n[tool.tracereplay]", 2, "max stands outside"),
        ("pyproject.toml", "[tool.tracereply]\nmargin = 5", 2, "[tool.tracereplay]"),
    ],
)
def test_a_policy_is_read_and_its_typos_are_errors(saved, name, text, code, words):
    (saved / name).write_text(text)
    done = cli("gate", "worse", *(["--policy", name] if name == "gate.toml" else []), cwd=saved)
    assert (done.returncode, words in done.stdout + done.stderr) == (code, True), done.stderr


@pytest.mark.parametrize(
    ("tool", "recorded", "status"),
    [
        ("submit_kernel", "pass", "pass"),
        ("compile_kernel", "pass", "inconclusive"),
        ("compile_kernel", "fail", "fail"),
        ("static_check", "pass", "inconclusive"),
        ("static_check", "fail", "inconclusive"),
    ],
)
def test_only_a_check_of_correctness_is_trusted_with_a_pass(tool, recorded, status):
    run = release((3, "environment.not_replayed"), tool=tool, recorded=recorded)
    decision = tracereplay.gate(run, min_pass_rate=1, trust_recorded=True)
    assert (decision.status, bool(decision)) == (status, status == "pass")


def test_a_baseline_that_covers_little_is_pointed_out():
    assert "39 of 40 problems" in tracereplay.gate(GOOD, release((1, "pass"))).notes[-1]
