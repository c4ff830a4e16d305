"""`tracereplay extract`"""

from pathlib import Path
from typing import Annotated

import typer

from tracereplay.cli import console, flags
from tracereplay.model.base import UsageError
from tracereplay.model.options import Options
from tracereplay.model.progress import Progress
from tracereplay.model.wording import counted
from tracereplay.render.text import printable


@flags.with_options("attempts", "tool", "reference", "problems", "protocol", "precision")
def extract(
    options: Options,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Logs, folders of logs, or a saved run.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder per submission.")],
) -> None:
    """Write each submission as a file, with its reference and a script that reproduces it."""
    from tracereplay import pipeline
    from tracereplay.extract import write_submissions

    if folders := pipeline.saved_runs_among(paths, options):
        details = list(pipeline.load_any(folders).details)
    else:
        details = pipeline.read_traces(paths, options, Progress())
    written = 0
    for folder in write_submissions(details, out):
        print(printable(str(folder)))
        written += 1
    for detail in details:
        for flaw in filter(None, (case.attempt.flaw for case in detail.cases)):
            console.inform(
                f"{detail.trace.source}: nothing to write for {detail.trace.id}: {flaw.message}"
            )
    if not any(detail.trace.readable for detail in details):
        raise UsageError("nothing could be read")
    console.inform(f"Wrote {counted(written, 'submission')} to {out}.")
