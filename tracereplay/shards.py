"""Splits a run's traces into shards, and joins saved shards into the run again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import overload

from tracereplay.model.base import UsageError, sha256
from tracereplay.model.diagnosis import TraceDetail
from tracereplay.model.machine import Machine
from tracereplay.model.shard import Shard
from tracereplay.model.wording import listed
from tracereplay.run import Run

# The options that can change a result.
_MUST_AGREE = ("depth", "attempts", "protocol", "precision", "tolerance", "arch", "timeout")


def take(details: Sequence[TraceDetail], shard: Shard) -> tuple[list[TraceDetail], Shard]:
    # Not of their paths, which may differ between machines.
    each_trace = (
        sha256(repr([each.trace.id, *((c.attempt.code, c.reference) for c in each.cases)]))
        for each in details
    )
    signed = shard.model_copy(update={"logs": sha256("".join(each_trace))})
    return list(details[shard.index - 1 :: shard.count]), signed


def join(runs: Mapping[Path, Run]) -> Run:
    """The run that one command would have made. A shard that is missing is an error."""
    parts = _in_order(runs)
    # Shards took the traces in turn, so they give them back in turn.
    places = [divmod(at, len(parts)) for at in range(sum(len(each.results) for each in parts))]
    machines = [each.machine for each in parts if each.machine]
    return Run(
        parts[0].options,
        Machine.together(machines) if machines else None,
        [parts[part].results[row] for row, part in places],
        lambda: _Details(parts, places),
    )


def _in_order(runs: Mapping[Path, Run]) -> list[Run]:
    (first_folder, first), folders = next(iter(runs.items())), dict[int, Path]()
    for folder, run in runs.items():
        if run.shard is None or first.shard is None:
            raise UsageError(f"{folder} is a whole run; only the shards of one can be joined")
        if (run.shard.count, run.shard.logs) != (first.shard.count, first.shard.logs):
            raise UsageError(
                f"{folder} and {first_folder} are shards of different runs: "
                "their logs, references or number of shards differ"
            )
        for name in _MUST_AGREE:
            if getattr(run.options, name) != getattr(first.options, name):
                raise UsageError(f"{folder} and {first_folder} differ in --{name}")
        if (other := folders.setdefault(run.shard.index, folder)) != folder:
            raise UsageError(f"{folder} and {other} are both shard {run.shard}")
    assert first.shard
    indexes = range(1, first.shard.count + 1)
    if missing := [f"{index}/{len(indexes)}" for index in indexes if index not in folders]:
        raise UsageError(f"the run is not whole: it lacks shard {listed(missing)}")
    return [runs[folders[index]] for index in indexes]


class _Details(Sequence[TraceDetail]):
    """Read as they are asked for, like those of one saved run."""

    def __init__(self, parts: Sequence[Run], places: Sequence[tuple[int, int]]) -> None:
        self._parts, self._places = parts, places

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, at: int) -> TraceDetail: ...
    @overload
    def __getitem__(self, at: slice) -> list[TraceDetail]: ...
    def __getitem__(self, at: int | slice) -> TraceDetail | list[TraceDetail]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        row, part = self._places[at]
        return self._parts[part].details[row]
