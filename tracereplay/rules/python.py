"""`python.*`: code that parses, but cannot be loaded, constructed or called."""

import re
from collections.abc import Callable

from tracereplay.model.category import Category
from tracereplay.model.diagnosis import Finding
from tracereplay.model.evidence import Raised
from tracereplay.model.trace import Flaw
from tracereplay.rules.build import failed_builds
from tracereplay.rules.run import refused_launches
from tracereplay.rules.scene import Scene, blocked, replayed, static
from tracereplay.source.errors import (
    KERNEL_TOOLKITS,
    gpu_fault,
    is_out_of_memory,
    missing_package,
    obstacle_behind,
)
from tracereplay.source.locate import line_matching, locate

_UNDEFINED_NAME = re.compile(r"name '(\w+)' is not defined")
_TYPICAL_OF_A_REFERENCE = re.compile(
    r"torch|nn|F|math|np|Model|get_\w*inputs|[A-Za-z]"
    r"|\w*(size|dim|features|channels|len|length|shape|height|width|depth|stride|padding)\w*|num_\w+"
)


def what_stopped_it(scene: Scene) -> list[Finding]:
    raised, builds = scene.evidence.raised, scene.evidence.builds
    if raised is None:
        return (
            []
            if scene.evidence.loaded or scene.facts.may_define_model
            else [_no_model(scene, static)]
        )
    if raised.kind == "missing_model":
        return [_no_model(scene, replayed)]
    if raised.kind == "signature":
        return [explain(raised, scene)]
    # After a swallowed build error, what is raised next is only its echo.
    if raised.kind == "build" or (builds and not any(build.ok for build in builds)):
        return failed_builds(scene)[::-1] or [explain(raised, scene)]
    if scene.evidence.fault or gpu_fault(raised.message) or is_out_of_memory(raised):
        return []
    # The code checked its launch, and says in its own words that it was refused.
    if raised.type == "RuntimeError" and not scene.evidence.swallowed and refused_launches(scene):
        return []
    lacking = [obstacle for each in scene.evidence.swallowed if (obstacle := lacking_toolkit(each))]
    if not lacking:
        return [explain(raised, scene)]
    # What it raised may be an echo of the obstacle or a fault of its own; the reader needs both.
    message = f"{lacking[0].message}; it went on, and raised {_summary(raised)}"
    return [replayed(lacking[0].category, message, raised.line)]


def _summary(raised: Raised) -> str:
    return f"{raised.type}: {raised.message}".removesuffix(": ")


def explain(raised: Raised, scene: Scene) -> Finding:
    if obstacle := obstacle_behind(raised):
        return blocked(obstacle, raised.line)
    if raised.kind == "signature":
        line = raised.line or line_matching(scene.code, r"class ModelNew\b")
        return replayed(Category.SIGNATURE_MISMATCH, raised.message, line)
    if raised.kind == "triton":
        line = locate(raised.excerpt, scene.code) if raised.excerpt else None
        return replayed(Category.COMPILE_ERROR, f"Triton: {raised.message}", line or raised.line)
    message = _summary(raised)
    if _could_come_from_reference(raised, scene):
        return replayed(
            Category.PROBLEM_MISSING,
            f"{message}, but the missing reference may define it",
            raised.line,
        )
    return replayed(Category.EXCEPTION, message, raised.line)


def lacking_toolkit(raised: Raised) -> Flaw | None:
    """For a swallowed exception: a missing optional package is no excuse, a toolkit is."""
    package = missing_package(raised)
    return obstacle_behind(raised) if package is None or package in KERNEL_TOOLKITS else None


def _could_come_from_reference(raised: Raised, scene: Scene) -> bool:
    name = _UNDEFINED_NAME.search(raised.message)
    if (
        name is None
        or scene.case.reference is not None
        or name[0] in scene.case.attempt.recorded_text
    ):
        return False
    return scene.case.sees_reference and bool(_TYPICAL_OF_A_REFERENCE.fullmatch(name[1]))


def _no_model(scene: Scene, finding: Callable[[Category, str, int | None], Finding]) -> Finding:
    others = [name for name in scene.facts.classes if name != "ModelNew"]
    if scene.code.strip() in ("None", "null"):
        message = f"the code is just the word {scene.code.strip()}, as if there had been none"
        return finding(Category.MISSING_MODEL, message, 1)
    if line := line_matching(scene.code, r"(?m)^[ \t]+class ModelNew\b"):
        message = "ModelNew stands inside a block or function, and loading does not define it"
        return finding(Category.MISSING_MODEL, message, line)
    if not others:
        return finding(Category.MISSING_MODEL, "no ModelNew is defined", None)
    message = f"no ModelNew is defined, only {', '.join(others)}"
    return finding(
        Category.MISSING_MODEL, message, line_matching(scene.code, rf"class {others[-1]}\b")
    )
