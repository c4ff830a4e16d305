"""A diagnosed set of traces, as the Python API returns it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tracereplay.analysis.funnel import STAGES, stages
from tracereplay.analysis.problems import by_problem
from tracereplay.model.base import UsageError
from tracereplay.model.diagnosis import Diagnosis, TraceDetail, TraceResult
from tracereplay.model.machine import Machine
from tracereplay.model.options import Options
from tracereplay.model.shard import Shard

if TYPE_CHECKING:
    from pandas import DataFrame

TABLES = (
    "summary",
    "categories",
    "recorded",
    "repairs",
    "lost",
    "funnel",
    "unchecked",
    "cost",
    "speed",
)
_FRAMES = ("traces", "attempts", "findings")

Keys = str | Sequence[str]


class Run:
    """The frames are made on first use, so that printing records does not import pandas."""

    def __init__(
        self,
        options: Options,
        machine: Machine | None,
        results: Sequence[TraceResult],
        load_details: Callable[[], Sequence[TraceDetail]],
        shard: Shard | None = None,
    ) -> None:
        self.shard = shard
        self.options = options
        self.machine = machine
        self.results = tuple(results)
        self._load_details = load_details

    def __repr__(self) -> str:
        return f"<Run of {len(self.results)} traces and {len(self.diagnoses)} attempts>"

    def require_readable(self) -> None:
        # A shard may have drawn only damaged logs, or none; the joined run is checked.
        if self.shard is None and not any(result.readable for result in self.results):
            causes = (f"; {each.source}: {each.findings[0].message}" for each in self.diagnoses)
            raise UsageError(f"nothing could be read{next(causes, '')}")

    @cached_property
    def diagnoses(self) -> tuple[Diagnosis, ...]:
        """The result records, as typed objects."""
        return tuple(diagnosis for result in self.results for diagnosis in result.diagnoses)

    @cached_property
    def details(self) -> Sequence[TraceDetail]:
        """For each of `results`, the log's turns, the code and the evidence.

        Those of a saved run are read as they are asked for, so they need not fit in memory.
        """
        return self._load_details()

    @cached_property
    def traces(self) -> "DataFrame":
        """A row per trace, with the verdict of its final attempt."""
        from tracereplay.analysis import frames

        return frames.traces(self.results)

    @cached_property
    def attempts(self) -> "DataFrame":
        """A row per diagnosed attempt."""
        from tracereplay.analysis import frames

        return frames.attempts(self.results)

    @cached_property
    def findings(self) -> "DataFrame":
        """A row per finding."""
        from tracereplay.analysis import frames

        return frames.findings(self.diagnoses)

    def categories(self, by: Keys = ()) -> "DataFrame":
        """A row per primary cause, the commonest first. Passes have no cause, and so no row."""
        return self.table("categories", by)

    def table(self, name: str, by: Keys = ()) -> "DataFrame":
        """One of the report's tables, such as `funnel`, split by keys such as `model`."""
        from tracereplay.analysis import tables

        if name in _FRAMES:
            frame: DataFrame = getattr(self, name)
            return frame
        if name not in TABLES:
            raise UsageError(f"there is no table {name!r}, only {', '.join(TABLES + _FRAMES)}")
        make: Callable[[DataFrame, list[str]], DataFrame] = getattr(tables, name)
        return make(self._rows_for(name), tables.parse_keys(by))

    def _rows_for(self, table: str) -> "DataFrame":
        if table == "funnel":
            reached = [stages(diagnosis) for diagnosis in self.diagnoses]
            return self.attempts.assign(
                **{stage: [each.get(stage, "") for each in reached] for stage in STAGES}
            )
        if table == "speed":
            (problems,) = by_problem(self.results)
            names = {id(each): name for name, results in problems.items() for each in results}
            return self.traces.assign(unit=[names[id(result)] for result in self.results])
        return self.traces if table == "cost" else self.attempts
