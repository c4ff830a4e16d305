"""What each family's rules are given about code that parses."""

from dataclasses import dataclass

from tracereplay.model.category import Category
from tracereplay.model.diagnosis import Basis, Case, Finding
from tracereplay.model.evidence import Evidence
from tracereplay.model.trace import Flaw
from tracereplay.source.facts import Facts


@dataclass(frozen=True)
class Scene:
    case: Case
    code: str
    facts: Facts
    evidence: Evidence
    """Empty where nothing was replayed."""


def replayed(category: Category, message: str, line: int | None = None) -> Finding:
    return Finding.of(category, Basis.REPLAYED, message, line)


def static(category: Category, message: str, line: int | None = None) -> Finding:
    return Finding.of(category, Basis.STATIC, message, line)


def blocked(obstacle: Flaw, line: int | None = None) -> Finding:
    return replayed(obstacle.category, obstacle.message, line)
