"""The cause that a harness's own message points to. It explains, and never proves."""

import re

from tracereplay.build.diagnostics import first_error
from tracereplay.build.obstacles import obstacle_in
from tracereplay.model.category import Category
from tracereplay.model.diagnosis import Basis, Finding
from tracereplay.model.evidence import BuildError, Raised
from tracereplay.model.trace import Attempt
from tracereplay.rules import build
from tracereplay.source.errors import gpu_fault, machine_fault_in, obstacle_behind

_MESSAGE_CHARACTERS = 300
_SEARCHED_CHARACTERS = 100_000

# The first that matches decides, so the harness's own faults come before the agent's.
_HARNESS_MESSAGES = {
    Category.HARNESS_TIMEOUT: r"timed out|did not respond within|_WorkItemTimeout",
    Category.BUILD_LOCK: r"lock contention",
    Category.PROVIDER_ERROR: r"^LLM call failed",
    Category.HARNESS_ERROR: (
        r"enqueue error|produced no result file|could not parse (torchrun result|worker JSON)"
        r"|init_process_group failed|missing stress ref|not found in PATH|package not installed"
        r"|no per_rank metrics|missing ranks="
        r"|worker exited with code|^(?!runtime_error).*cannot unpack non-iterable NoneType"
        r"|^ert_(roofline|kernel) FAILED|[Rr]eference( model| forward)? (raised|failed)"
        r"|Found no NVIDIA driver|ERR_NVGPUCTRPERM|\b(EOF|BrokenPipe|Connection\w*)Error\b"
    ),
    Category.BAD_CALL: (
        r"could not be parsed as JSON|^Unknown tool '|missing .*'kernel_code'"
        r"|KeyError: 'kernel_code'"
    ),
}
_AGENT_MESSAGES = {
    Category.MISSING_MODEL: r"has no attribute 'ModelNew'",
    Category.SYNTAX_ERROR: (
        r"Syntax error in custom|or syntax error prevented|\b(Syntax|Indentation)Error\b"
    ),
    Category.SIGNATURE_MISMATCH: r"\b(__init__|forward)\(\) (missing|takes|got)",
    Category.SHAPE_MISMATCH: r"[Ss]hape mismatch",
    Category.NOT_FINITE: r"max_difference:.*\b(nan|inf)\b",
    Category.COMPILE_ERROR: (
        r"Error building extension|CompilationError|\.so: cannot open shared object"
    ),
    Category.EXCEPTION: r"^runtime_error:|\b\w+(Error|Exception): ",
    Category.VALUE_MISMATCH: (
        r"max_difference:|Output mismatch|did not all match|correctness check did not pass"
    ),
}
# A check of the text only suspects these. Its warnings are not why it failed.
_STATIC_CHECKS = {
    Category.NO_KERNEL: r"^ERROR: (Missing|No tl\.|Uses torch)",
    Category.TAMPERING: r"^ERROR: .*(monkey patch|lazy tensor)",
    Category.UNSYNCED_STREAM: r"^ERROR: .*(streams|threading)",
    Category.PRECISION_LOSS: r"^ERROR: .*[Pp]recision",
    Category.FALLBACK: r"^ERROR: |^static_check FAILED: strict",
}
# These say next to nothing, so they count only where the rest of the message is silent too.
_BARE_MESSAGES = {
    Category.EXCEPTION: r"FAILED: \w+(Error|Exception)\.$",
    Category.HARNESS_ERROR: r"^unknown (compilation )?error|unexpected error during tool execution",
}
_NOT_COMPILED = re.compile(r".*kernel did not compile.*\n\s*(\S.*)")
_LOAD_ERROR = re.compile(
    r"undefined symbol: \w+|dynamic module does not define module export function"
    r"|version `\w+[\d.]+' not found"
)


def explain_recorded(attempt: Attempt, code: str) -> Finding | None:
    text = attempt.recorded_text[:_SEARCHED_CHARACTERS]
    if text.startswith("Tool call limit reached"):
        return Finding.of(Category.BAD_CALL, Basis.RECORDED, "the log says: the calls were used up")
    if attempt.recorded != "fail" or not text:
        return None
    explanation = (
        _static_check(text)
        or _build_error(text, code)
        or _matching(_HARNESS_MESSAGES, text)
        or _exception(text)
        or _matching(_AGENT_MESSAGES, text)
        or _matching(_BARE_MESSAGES, text)
        or _error_at_import(text)
    )
    if explanation is None:
        return None
    category, message, line = explanation
    return Finding.of(
        category, Basis.RECORDED, f"the log says: {message[:_MESSAGE_CHARACTERS]}", line
    )


Explanation = tuple[Category, str, int | None]


def _matching(patterns: dict[Category, str], text: str) -> Explanation | None:
    # The body says more than the first line, so it is searched first.
    first, *body = (line[:2000] for line in text.split("\n"))
    for category, pattern in patterns.items():
        if line := next((line for line in (*body, first) if re.search(pattern, line)), None):
            return category, line.strip(), None
    return None


def _build_error(text: str, code: str) -> Explanation | None:
    error = first_error(text, {}) if "Error building extension" in text else None
    if error is None and (load_error := _LOAD_ERROR.search(text)):
        error = BuildError(
            step="load", message=load_error[0], in_binding="export function" in load_error[0]
        )
    if error is None:
        return None
    # What that machine lacked is its harness's fault, not this machine's.
    obstacle = obstacle_in(error)
    if obstacle and obstacle.category is Category.MISSING_TOOL:
        return Category.HARNESS_ERROR, error.message, None
    return build.explain(error, code)


def _static_check(text: str) -> Explanation | None:
    is_strict = text.startswith("static_check FAILED: strict")
    return _matching(_STATIC_CHECKS, text) if is_strict else None


def _error_at_import(text: str) -> Explanation | None:
    """The harness prints an exception's text there, without its type."""
    said = _NOT_COMPILED.match(text[:2000])
    return (Category.EXCEPTION, said[1], None) if said else None


def _exception(text: str) -> Explanation | None:
    for line in text.split("\n"):
        if category := gpu_fault(line):
            # compile_kernel launches nothing, so there the fault is an earlier kernel's.
            is_earlier = text.startswith("compile_kernel FAILED")
            return Category.HARNESS_ERROR if is_earlier else category, line.strip(), None
        lacked = obstacle_behind(Raised(type="error", message=line)) or obstacle_in(
            BuildError(step="compile", message=line)
        )
        if (lacked and lacked.category is Category.MISSING_TOOL) or machine_fault_in(line):
            return Category.HARNESS_ERROR, line.strip(), None
    return None
