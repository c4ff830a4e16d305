"""`run.*`: refused launches, GPU faults, crashes and limits."""

import math
import re

from tracereplay.model.category import Category
from tracereplay.model.diagnosis import Finding
from tracereplay.model.evidence import Death, Launch, Raised, Refusal, Stage
from tracereplay.rules.scene import Scene, blocked, replayed
from tracereplay.source.errors import gpu_fault, is_out_of_memory, obstacle_behind
from tracereplay.source.locate import line_matching, locate

_MAX_BLOCK = (1024, 1024, 64)
_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_THREADS = 1024
_DURING = {
    Stage.LOAD: "while loading",
    Stage.CONSTRUCT: "in the constructor",
    Stage.FORWARD: "in forward",
}


def run_faults(scene: Scene) -> list[Finding]:
    evidence = scene.evidence
    if evidence.death:
        return [_checked_and_left(scene) or _explain_death(evidence.death, evidence.stage)]
    if seen := evidence.fault:
        line = locate(seen.excerpt, scene.code) if seen.excerpt else None
        message = f"in {seen.kernel}, {seen.message}"
        return [replayed(seen.category, message, line or _launch_line(seen.kernel, scene))]
    fault = _explain_gpu_fault(evidence.raised, scene) if evidence.raised else None
    if fault and fault.category is not Category.LAUNCH_FAILED:
        return [fault]
    # A refusal that the code recovered from, as an autotuner does, is no fault.
    refusals = refused_launches(scene) if evidence.raised or evidence.mismatch else []
    return refusals or ([fault] if fault else [])


def refused_launches(scene: Scene) -> list[Finding]:
    refused = [launch for launch in scene.evidence.launches or () if launch.error]
    first_per_kernel = {launch.kernel: launch for launch in reversed(refused)}
    return [_explain_refusal(launch, scene) for launch in reversed(first_per_kernel.values())]


def _launch_line(kernel: str, scene: Scene) -> int | None:
    launch = (
        line_matching(scene.code, rf"\b{re.escape(kernel)}\s*(<[^;(]*>\s*)?(<<<|\[)")
        if kernel
        else None
    )
    return launch or line_matching(scene.code, "<<<") or scene.facts.call_line


def _explain_refusal(launch: Launch, scene: Scene) -> Finding:
    line = _launch_line(launch.kernel, scene)
    if obstacle := obstacle_behind(Raised(type="CUDA error", message=launch.error or "")):
        return blocked(obstacle, line)
    reason = _broken_limit(launch.refusal) if launch.refusal else None
    message = f"the launch of {launch.kernel or 'a kernel'} was refused ({launch.error})"
    return replayed(Category.LAUNCH_FAILED, f"{message}: {reason}" if reason else message, line)


def _broken_limit(asked: Refusal) -> str:
    threads, most_threads = math.prod(asked.block), asked.max_threads or _MAX_THREADS
    if asked.max_shared_bytes is not None and asked.shared_bytes > asked.max_shared_bytes:
        return (
            f"it asks for {asked.shared_bytes:,} bytes of dynamic shared memory where "
            f"{asked.max_shared_bytes:,} are allowed"
        )
    if threads > most_threads:
        return f"it asks for {threads:,} threads per block where {most_threads:,} are allowed"
    for name, sizes, limits in (
        ("grid", asked.grid, _MAX_GRID),
        ("block", asked.block, _MAX_BLOCK),
    ):
        for axis, size, limit in zip("xyz", sizes, limits, strict=True):
            if not 1 <= size <= limit:
                return f"its {name}'s {axis} size is {size:,} where 1 to {limit:,} are allowed"
    return (
        f"grid {asked.grid}, block {asked.block}, {asked.shared_bytes:,} bytes of dynamic shared "
        "memory"
    )


def _explain_gpu_fault(raised: Raised, scene: Scene) -> Finding | None:
    category = Category.OUT_OF_MEMORY if is_out_of_memory(raised) else gpu_fault(raised.message)
    if category is None:
        return None
    if category is Category.OUT_OF_MEMORY:
        sentences = re.match(r".*?Tried to allocate [\d.]+ \w+", raised.message)
        return replayed(
            category,
            f"{sentences[0] if sentences else raised.message}, with the GPU to itself",
            raised.line,
        )
    # The error surfaces at some later call; the kernels that had been launched are the suspects.
    suspects = list(
        dict.fromkeys(launch.kernel for launch in scene.evidence.launches or () if not launch.error)
    )
    if category is Category.LAUNCH_FAILED or not suspects:
        return replayed(category, raised.message, raised.line)
    message = f"{raised.message}, after launching {', '.join(suspects[:4])}"
    return replayed(
        category, message, _launch_line(suspects[0], scene) if len(suspects) == 1 else raised.line
    )


def _last_words(death: Death) -> str:
    """Without folders, which differ between equal replays."""
    return re.sub(r"(?<!\w)/\S*/", "", death.output.strip().rpartition("\n")[2])[:300]


def _checked_and_left(scene: Scene) -> Finding | None:
    """The usual CUDA_CHECK macro prints the error and exits."""
    death = scene.evidence.death
    if death is None or death.cause != "exit" or scene.evidence.stage is not Stage.FORWARD:
        return None
    said, line = _last_words(death), _launch_line("", scene)
    if obstacle := obstacle_behind(Raised(type="it printed", message=said)):
        return blocked(obstacle, line)
    category = Category.LAUNCH_FAILED if "invalid argument" in said else gpu_fault(said)
    return replayed(category, f"it printed {said!r} and exited", line) if category else None


def _explain_death(death: Death, stage: Stage | None) -> Finding:
    if stage is None:
        last_words = _last_words(death)
        message = f"the worker ended before the submission was loaded ({death.detail}) {last_words}"
        return replayed(Category.UNSUPPORTED, message.strip())
    during = _DURING[stage]
    if death.cause == "memory" or death.detail == "SIGKILL":
        return replayed(
            Category.UNSUPPORTED, f"it was killed {during}, for this machine's lack of memory"
        )
    if death.emulating:
        message = (
            f"it needs a real GPU: one of PyTorch's operators did not finish on the CPU {during}"
        )
        return replayed(Category.UNSUPPORTED, message, death.line)
    if death.cause == "timeout" and death.compiling:
        message = f"a compiler was still at work {during} after {death.detail}; raise --timeout"
        return replayed(Category.UNSUPPORTED, message, death.line)
    if death.cause == "timeout":
        return replayed(
            Category.TIMEOUT, f"it was still running {during} after {death.detail}", death.line
        )
    how = {"signal": f"died of {death.detail}", "exit": f"left without a result ({death.detail})"}
    ending = how.get(death.cause, f"was stopped because {death.detail}")
    said = _last_words(death) if death.cause == "exit" else ""
    message = f"the process {ending} {during}" + (f", after printing {said!r}" if said else "")
    return replayed(Category.CRASH, message, death.line)
