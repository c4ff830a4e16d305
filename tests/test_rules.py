"""The rules for what only a GPU can observe, given that evidence."""

import pytest

from tests.support import PYTORCH_ANSWER, SWISH, SWISH_REFERENCE, line_of, with_forward
from tracereplay.model.diagnosis import Case
from tracereplay.model.evidence import Build, Death, Evidence, Launch, Mismatch, Raised, Refusal
from tracereplay.model.trace import Attempt, Flaw, Trace
from tracereplay.rules.verdict import classify
from tracereplay.source.prepare import prepare

GUARDED = with_forward(f"if x.ndim == 3:\n    return extension.swish(x)\n{PYTORCH_ANSWER}")
LAUNCHED = Launch(kernel="swish_kernel", count=5)
MATCHED = {"trials_compared": 5, "matches": True}
WRONG = {
    "trials_compared": 1,
    "matches": False,
    "mismatch": Mismatch(kind="value", trial=0, description="it differs"),
}
NO_HEADER = Build(
    name="swish", obstacle=Flaw(category="environment.missing_tool", message="no cudnn.h")
)


def refused(error="invalid argument", **asked):
    limits = {
        "grid": (1, 1, 1),
        "block": (32, 1, 1),
        "shared_bytes": 0,
        "max_shared_bytes": 49152,
        "max_threads": 1024,
    }
    return Launch(kernel="swish_kernel", count=1, error=error, refusal=Refusal(**limits | asked))


def raised(message, kind="RuntimeError"):
    return Raised(type=kind, message=message)


def judge(code, **facts):
    ran = {"stage": "forward", "loaded": True, "builds": [Build(name="swish")], "device": "a GPU"}
    case = Case(
        attempt=Attempt(code=code, final=True),
        submission=prepare(code),
        reference=SWISH_REFERENCE,
        evidence=Evidence(**ran | facts),
    )
    return classify(Trace(source="log", id="log"), case)


@pytest.mark.parametrize(
    ("facts", "verdict", "category"),
    [
        (MATCHED | {"launches": [LAUNCHED]}, "pass", None),
        (MATCHED | {"launches": [refused(), LAUNCHED]}, "pass", None),
        (MATCHED | {"launches": None}, "unverified", "environment.missing_tool"),
        (MATCHED | {"launches": []}, "fail", "stub.fallback"),
        (MATCHED | {"launches": [refused()]}, "fail", "stub.fallback"),
        (
            MATCHED | {"launches": [], "builds": [NO_HEADER]},
            "unverified",
            "environment.missing_tool",
        ),
        (
            MATCHED | {"launches": [], "swallowed": [raised("No module named 'cupy'")]},
            "unverified",
            "environment.missing_tool",
        ),
        (
            MATCHED | {"launches": [], "swallowed": [raised("No module named 'apex'")]},
            "fail",
            "stub.fallback",
        ),
        (WRONG | {"launches": []}, "fail", "stub.fallback"),
        (WRONG | {"launches": [LAUNCHED]}, "fail", "output.value_mismatch"),
        (WRONG | {"launches": [refused()]}, "fail", "run.launch_failed"),
        (
            WRONG | {"launches": [refused("no kernel image is available")]},
            "unverified",
            "environment.unsupported",
        ),
        ({"raised": raised("CUDA error: misaligned address")}, "fail", "run.illegal_memory_access"),
        (
            {"raised": raised("CUDA out of memory.", "OutOfMemoryError")},
            "fail",
            "run.out_of_memory",
        ),
        (
            {"raised": raised("CUDA error: invalid device ordinal")},
            "unverified",
            "environment.unsupported",
        ),
        (
            {"death": Death(cause="signal", detail="SIGKILL")},
            "unverified",
            "environment.unsupported",
        ),
        (
            {"death": Death(cause="timeout", detail="9 s", compiling=True)},
            "unverified",
            "environment.unsupported",
        ),
    ],
)
def test_evidence_gives_one_cause(facts, verdict, category):
    result = judge(GUARDED, **facts)
    assert (result.verdict, result.category) == (verdict, category)


def test_an_exception_is_shown_beside_the_swallowed_obstacle_that_excuses_it():
    swallowed = [raised("No module named 'cupy'")]
    result = judge(SWISH, swallowed=swallowed, raised=raised("bad size", "ValueError"))
    assert (result.verdict, result.findings[0].message) == (
        "unverified",
        "the package cupy is not installed here; it went on, and raised ValueError: bad size",
    )


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"shared_bytes": 131072}, "131,072 bytes of dynamic shared memory where 49,152"),
        ({"block": (64, 32, 1)}, "2,048 threads per block where 1,024"),
        ({"grid": (1, 70000, 1)}, "grid's y size is 70,000"),
    ],
)
def test_a_refusal_names_the_limit_at_the_launch(asked, words):
    finding = judge(SWISH, launches=[refused(**asked)], **WRONG).findings[0]
    assert words in finding.message
    assert finding.line == line_of(SWISH, "<<<")


def test_a_fallback_points_at_its_guard():
    assert judge(GUARDED, launches=[], **MATCHED).findings[0].line == line_of(GUARDED, "if x.ndim")
    helper = "def helper(x):\n    return extension.swish(x)\n"
    code = GUARDED.replace("extension.swish(", "helper(") + helper
    assert judge(code, launches=[], **MATCHED).findings[0].line == line_of(code, "if x.ndim")
