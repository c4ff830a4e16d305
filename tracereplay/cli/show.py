"""`tracereplay show`"""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import typer

from tracereplay.cli import console, flags
from tracereplay.model.base import UsageError
from tracereplay.model.options import Attempts, Options
from tracereplay.model.trace import Trace
from tracereplay.model.wording import listed

_NAMES_LISTED = 8


@flags.with_options(attempts=Attempts.ALL)
def show(
    options: Options,
    path: Annotated[Path, typer.Argument(help="A log, a folder of logs, or a saved run.")],
    trace: Annotated[
        str | None, typer.Argument(help="The trace's id, or part of it, where there are several.")
    ] = None,
) -> None:
    """Show one trace turn by turn, with each finding at its lines of code."""
    from tracereplay import pipeline
    from tracereplay.render.progress import progress_bar
    from tracereplay.render.story import print_story

    if folders := pipeline.saved_runs_among([path], options):
        run = pipeline.load_any(folders)
        index = _choose([detail.trace for detail in run.details], trace, path)
    else:
        with progress_bar(console.errors()) as progress:
            details = pipeline.read_traces([path], options, progress)
            chosen = details[_choose([detail.trace for detail in details], trace, path)]
            with pipeline.diagnosing([chosen], options, progress) as run:
                index = 0
    print_story(run.results[index], run.details[index], console.output())
    if not run.results[index].readable:
        raise typer.Exit(console.WRONG_USE)


def _numbered_if_alike(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [f"{name}@{at}" if counts[name] > 1 else name for at, name in enumerate(names, 1)]


def _choose(traces: Sequence[Trace], wanted: str | None, path: Path) -> int:
    ids = [trace.id for trace in traces]
    full = _numbered_if_alike([f"{trace.source}:{trace.id}" for trace in traces])
    fitting = [index for index in range(len(ids)) if wanted in (None, ids[index], full[index])]
    for names in (ids, full):
        fitting = fitting or [
            index for index, name in enumerate(names) if wanted and wanted in name
        ]
    if len(fitting) == 1:
        return fitting[0]
    if not fitting:
        close = get_close_matches(wanted or "", ids, n=_NAMES_LISTED) or ids
        raise UsageError(f"{path} has no trace {wanted!r}; it has {listed(close, _NAMES_LISTED)}")
    names = ids if len({ids[index] for index in fitting}) == len(fitting) else full
    raise UsageError(
        f"{len(fitting)} traces in {path} fit; name one of "
        f"{listed([names[index] for index in fitting], _NAMES_LISTED)}"
    )
