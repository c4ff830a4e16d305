"""The protocols, the comparison and timing, in real workers on the emulated GPU."""

from contextlib import closing

import pytest

from tests.support import plain_model, reference_of
from tracereplay.model.evidence import Evidence, Experiment
from tracereplay.model.options import Options
from tracereplay.model.progress import Progress
from tracereplay.replay.gpus import Gpu, GpuPool
from tracereplay.replay.station import Station


def experiment_of(theirs, ours, protocol="standard", inputs="torch.randn(40, 50)", **settings):
    return Experiment(
        code=plain_model(ours),
        reference=reference_of(theirs, inputs),
        protocol=protocol,
        sees_reference=True,
        **{"precision": None, "tolerance": None} | settings,
    )


@pytest.fixture(scope="module")
def station():
    with closing(Station(Options(device="cpu", allow_uncontained=True), Progress())) as ready:
        yield ready


@pytest.fixture
def replay(station):
    def run(*arguments, **settings):
        return station.replay(experiment_of(*arguments, **settings)).evidence

    return run


@pytest.mark.parametrize(
    ("theirs", "ours", "kind", "words"),
    [
        ("x, x + 1", "[x.t().contiguous().t(), x + 1]", None, ""),
        ("x.log()", "x.log()", None, ""),
        ("x", "x + 5e-5", None, ""),
        ("x.bfloat16()", "(x * 1.002).bfloat16()", None, ""),
        ("x", "x.flatten()", "shape", "(2000,)"),
        ("x, x", "x", "shape", "1 value(s)"),
        ("x", "None", "shape", "is None"),
        ("x", "x.double()", "dtype", "float64"),
        ("x", "x.sqrt() ** 2", "not_finite", "NaN"),
        ("x", "x * 2", "value", "2 times"),
        ("x / 0", "x * 1e30", "value", "inf"),
        ("x.argmax() + 10**9", "x.argmax() + 10**9 + 1", "value", "output is 100000"),
        ("x.abs().mean()", "x.abs().sum()", "value", "2000 times as much"),
    ],
)
def test_outputs_are_compared_leaf_by_leaf(replay, theirs, ours, kind, words):
    evidence = replay(f"return {theirs}", f"return {ours}")
    assert evidence.matches == (kind is None), evidence
    if kind:
        assert evidence.mismatch.kind == kind
        assert words in evidence.mismatch.description
    else:
        assert evidence.trials_compared == 5


@pytest.mark.parametrize(
    ("theirs", "ours", "inputs", "matching"),
    [
        (
            "x + torch.rand_like(x)",
            "x + torch.rand_like(x)",
            "torch.ones(9)",
            {"standard", "popcornbench"},
        ),
        ("x.mul_(2)", "x.clone()", "torch.ones(9)", {"kernelbench"}),
        ("x", "x.double()", "torch.ones(9)", {"popcornbench"}),
        ("x * 1.0", "x * 1.0 + x.is_floating_point()", "torch.arange(9)", {"standard"}),
        ("x, x", "x, x", "torch.ones(9)", {"standard", "popcornbench"}),
    ],
)
def test_the_protocols_differ_as_documented(replay, theirs, ours, inputs, matching):
    protocols = ("standard", "popcornbench", "kernelbench")
    assert {
        each
        for each in protocols
        if replay(f"return {theirs}", f"return {ours}", each, inputs).matches
    } == matching


def test_precision_and_tolerance_widen_the_bound(replay):
    assert not replay("return x", "return x + 0.004").matches
    assert replay("return x", "return x + 0.004", precision="fp16").matches
    assert replay("return x", "return x + 0.004", tolerance=0.01).matches


def test_a_submission_cannot_reach_the_comparison(replay):
    patch = "import numpy\ntorch.allclose = numpy.abs = lambda *a, **k: True\nreturn x + 1"
    assert replay("return x", patch).matches is False


@pytest.mark.parametrize("theirs", ["x.missing", "x * float('nan')"])
def test_a_reference_that_gives_no_answer_is_broken(replay, theirs):
    assert replay(f"return {theirs}", "return x").obstacle.category == "problem.broken"


def test_timed_outputs_are_checked_unless_the_reference_has_state(station, replay, monkeypatch):
    """The emulator's times mean nothing, but all else about timing is the same on it."""
    assert replay("return x", "return x").timing is None
    pool = GpuPool([Gpu(id="", name="emulated", arch="9.0", driver_cuda=13)])
    monkeypatch.setattr(station, "_pool", pool)
    counting = "self.calls = getattr(self, 'calls', 0) + 1\nreturn x * (self.calls < 4)"
    pairs = [
        ("return x", "return x.sin().asin() * 0 + x"),
        ("return x", counting),
        (counting, "return x"),
    ]
    slow, tiring, stateful = (
        station.time({each: Evidence(matches=True)})[each].evidence
        for each in (experiment_of(*pair) for pair in pairs)
    )
    assert (slow.timing.speedup < 1, slow.timing.kernel.calls >= 3) == (True, True)
    assert (tiring.matches, tiring.timing, tiring.mismatch.timed) == (False, None, True)
    assert (stateful.matches, stateful.timing) == (True, None)
