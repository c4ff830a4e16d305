"""A log as it was read: Trace > Turn > ToolCall, and the attempts among the calls."""

import re
from typing import Literal

from tracereplay.model.base import Frozen
from tracereplay.model.category import Category, Owner
from tracereplay.model.options import Precision, Protocol

Recorded = Literal["pass", "fail"]

_LESSER_CHECK = re.compile(
    r"(?!.*(submit|correct|test)).*(compil|build|static|lint|profil|disassembl)"
)


def judges_correctness(tool: str | None) -> bool:
    """That a kernel compiles, or has good style, does not say that it is right."""
    return not _LESSER_CHECK.match((tool or "")[:100].lower())


class ToolResult(Frozen):
    tool: str
    ok: bool
    text: str = ""


class Flaw(Frozen):
    """Something that a reader found wrong with a call or a file."""

    category: Category
    message: str


class ToolCall(Frozen):
    tool: str
    code: str | None = None
    """The `kernel_code` argument, exactly as logged."""
    flaw: Flaw | None = None
    """Why the code is absent or partial, for a call that should carry some."""
    result: ToolResult | None = None


class Turn(Frozen):
    number: int
    wall_s: float | None = None
    llm_s: float | None = None
    tools_s: float | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    tokens_total: int | None = None
    final: bool = False
    notes: tuple[str, ...] = ()
    """The header's remarks, such as `provider limit`."""
    reasoning: str = ""
    message: str = ""
    calls: tuple[ToolCall, ...] = ()
    unrequested_results: tuple[ToolResult, ...] = ()
    """Results without a call: the harness submitted for the agent."""
    feedback: str = ""


class Attempt(Frozen):
    """One piece of kernel code that the agent sent, or tried to."""

    turn: int | None = None
    tool: str | None = None
    code: str | None = None
    flaw: Flaw | None = None
    recorded: Recorded | None = None
    recorded_text: str = ""
    final: bool = False


class Trace(Frozen):
    source: str
    id: str
    model: str | None = None
    problem: str | None = None
    level: int | None = None
    problem_number: int | None = None
    protocol: Protocol = Protocol.STANDARD
    precision: Precision | None = None
    outcome: str | None = None
    """The harness's word on the whole run, as it spells it."""
    reference: str | None = None
    turns: tuple[Turn, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    flaw: Flaw | None = None
    """Damage to the file. Where no attempt is final, it is why."""

    @property
    def readable(self) -> bool:
        never_started = self.flaw is not None and self.flaw.category.owner is Owner.HARNESS
        return bool(self.turns or self.attempts) or never_started
