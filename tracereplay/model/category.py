"""The names of causes and of their owners. `rules.catalog` explains each."""

from enum import StrEnum


class Owner(StrEnum):
    AGENT = "agent"
    HARNESS = "harness"
    LOG = "log"
    PROBLEM = "problem"
    ENVIRONMENT = "environment"


class Category(StrEnum):
    MARKDOWN_FENCE = "format.markdown_fence"
    PROSE = "format.prose"
    ESCAPED = "format.escaped"
    NOT_PYTHON = "format.not_python"
    INCOMPLETE = "format.incomplete"
    EMPTY = "format.empty"
    BAD_CALL = "format.bad_call"
    NO_SUBMISSION = "format.no_submission"

    SYNTAX_ERROR = "python.syntax_error"
    MISSING_MODEL = "python.missing_model"
    SIGNATURE_MISMATCH = "python.signature_mismatch"
    EXCEPTION = "python.exception"

    COMPILE_ERROR = "build.compile_error"
    BINDING_ERROR = "build.binding_error"
    LINK_ERROR = "build.link_error"

    LAUNCH_FAILED = "run.launch_failed"
    ILLEGAL_MEMORY_ACCESS = "run.illegal_memory_access"
    CRASH = "run.crash"
    TIMEOUT = "run.timeout"
    OUT_OF_MEMORY = "run.out_of_memory"

    SHAPE_MISMATCH = "output.shape_mismatch"
    DTYPE_MISMATCH = "output.dtype_mismatch"
    NOT_FINITE = "output.not_finite"
    VALUE_MISMATCH = "output.value_mismatch"

    NO_KERNEL = "stub.no_kernel"
    NEVER_LAUNCHED = "stub.never_launched"
    FALLBACK = "stub.fallback"

    INDENTATION_LOST = "log.indentation_lost"
    TRUNCATED = "log.truncated"
    UNREADABLE = "log.unreadable"

    HARNESS_TIMEOUT = "harness.timeout"
    BUILD_LOCK = "harness.build_lock"
    PROVIDER_ERROR = "harness.provider_error"
    HARNESS_ERROR = "harness.error"

    PROBLEM_MISSING = "problem.missing"
    PROBLEM_BROKEN = "problem.broken"

    MISSING_TOOL = "environment.missing_tool"
    NO_GPU = "environment.no_gpu"
    UNSUPPORTED = "environment.unsupported"
    NOT_REPLAYED = "environment.not_replayed"

    @property
    def family(self) -> str:
        return self.partition(".")[0]

    @property
    def owner(self) -> Owner:
        return _OWNERS.get(self.family, Owner.AGENT)


_OWNERS = {owner.value: owner for owner in Owner}
