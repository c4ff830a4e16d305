"""`tracereplay diagnose`"""

import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracereplay.cli import console, flags
from tracereplay.model.options import Options
from tracereplay.model.shard import Shard

if TYPE_CHECKING:
    from tracereplay.run import Run


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


@flags.with_options()
def diagnose(
    options: Options,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Log files, and folders of them; - is standard input."),
    ],
    output_format: Annotated[
        Format, typer.Option("--format", help="What goes to standard output.")
    ] = Format.TABLE,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the run in this folder.")
    ] = None,
    shard: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Only the Ith of N shares of the traces, from 1."),
    ] = None,
) -> None:
    """Read logs, replay their kernels, and print each trace's verdict and cause."""
    from tracereplay import pipeline, store
    from tracereplay.render.progress import progress_bar

    part = None if shard is None else Shard.parse(shard)
    if out:
        store.check_target(out, paths)
    with ExitStack() as unfinished:
        with progress_bar(console.errors()) as progress:
            details = pipeline.read_traces(paths, options, progress)
            run = unfinished.enter_context(pipeline.diagnosing(details, options, progress, part))
        try:
            if out:
                store.save(run, out)
                console.inform(f"Saved the run in {out}.")
        finally:
            _print(run, output_format)
    if run.machine and run.machine.containment == ():
        console.inform("Submissions ran without containment.")
    run.require_readable()


def _print(run: "Run", output_format: Format) -> None:
    from tracereplay.render import records
    from tracereplay.render.summary import print_summary

    if output_format is Format.TABLE:
        print_summary(run, console.output())
    elif output_format is Format.CSV:
        sys.stdout.write(records.as_csv(run.attempts))
    else:
        records.write_jsonl(run, sys.stdout)
