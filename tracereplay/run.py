"""A diagnosed set of traces, as the Python API returns it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tracereplay.model.diagnosis import Diagnosis, TraceDetail, TraceResult
from tracereplay.model.machine import Machine
from tracereplay.model.options import Options

if TYPE_CHECKING:
    from pandas import DataFrame


class Run:
    """The frames are made on first use, so that printing records does not import pandas."""

    def __init__(
        self,
        options: Options,
        machine: Machine | None,
        results: Sequence[TraceResult],
        load_details: Callable[[], Sequence[TraceDetail]],
    ) -> None:
        self.options = options
        self.machine = machine
        self.results = tuple(results)
        self._load_details = load_details

    def __repr__(self) -> str:
        return f"<Run of {len(self.results)} traces and {len(self.diagnoses)} attempts>"

    @cached_property
    def diagnoses(self) -> tuple[Diagnosis, ...]:
        """The result records, as typed objects."""
        return tuple(diagnosis for result in self.results for diagnosis in result.diagnoses)

    @cached_property
    def details(self) -> tuple[TraceDetail, ...]:
        """For each of `results`, the log's turns, the code and the evidence."""
        return tuple(self._load_details())

    @cached_property
    def traces(self) -> "DataFrame":
        """A row per trace, with the verdict of its final attempt."""
        from tracereplay.analysis import frames

        return frames.traces(self.results)

    @cached_property
    def attempts(self) -> "DataFrame":
        """A row per diagnosed attempt."""
        from tracereplay.analysis import frames

        return frames.attempts(self.diagnoses)

    @cached_property
    def findings(self) -> "DataFrame":
        """A row per finding."""
        from tracereplay.analysis import frames

        return frames.findings(self.diagnoses)

    def categories(self) -> "DataFrame":
        """A row per primary cause, the commonest first. Passes have no cause, and so no row."""
        from tracereplay.analysis import frames

        return frames.categories(self.attempts)
