"""An attempt's code on its way from the log to a replay."""

from typing import Literal

from tracereplay.model.base import Frozen
from tracereplay.model.category import Category


class TextFault(Frozen):
    category: Category
    message: str
    line: int | None = None


class Submission(Frozen):
    code: str
    """Restored and repaired. Lines keep their logged numbers unless escapes were decoded."""
    indentation: Literal["intact", "restored", "guessed", "lost"] = "intact"
    repairs: tuple[TextFault, ...] = ()
    """The faults that were mended, in the order that they were met."""
    fault: TextFault | None = None
    """What still keeps the code from parsing."""
