"""`tracereplay report`"""

import gc
import os
from pathlib import Path
from typing import Annotated

import typer

from tracereplay.cli import console, flags, output
from tracereplay.cli.output import Format
from tracereplay.model.options import Options


@flags.with_options()
def report(
    options: Options,
    paths: Annotated[list[Path], typer.Argument(metavar="RUN", help=flags.RUN_HELP)],
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEYS",
            help="Split the tables by model, problem, level, owner, turn, tool or source.",
        ),
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=(
                "Only this one: summary, categories, recorded, repairs, lost, funnel, unchecked, "
                "cost, speed; or the rows themselves: traces, attempts, findings."
            ),
            show_default="all; categories in CSV and Parquet",
        ),
    ] = None,
    output_format: output.FormatFlag = None,
    out: output.OutFlag = None,
) -> None:
    """Say where a run's points went: causes, wrong labels, repairs, the funnel, cost and speed."""
    from tracereplay import pipeline
    from tracereplay.analysis.tables import parse_keys
    from tracereplay.render import records, reports
    from tracereplay.render.progress import progress_bar
    from tracereplay.run import TABLES

    chosen, keys = output.choose_format(output_format, out, paths), parse_keys(by or [])
    with progress_bar(console.errors()) as progress:
        run = pipeline.open_run(paths, options, progress)
    gc.disable()  # From here on it would only scan a large run's objects, again and again.
    if chosen is Format.JSON and table is None:
        tables = {name: run.table(name, keys) for name in TABLES}
        output.write(records.as_json(reports.run_figures(run) | tables), out)
        return
    only = table or ("categories" if chosen in (Format.CSV, Format.PARQUET) else None)
    name = Path(os.path.commonpath([path.resolve() for path in paths])).name
    document = reports.run_document(run, name, keys, only)
    if chosen is Format.HTML:
        from tracereplay.render.page import run_as_html

        output.write(run_as_html(run, document), out)
    else:
        output.write_document(document, chosen, out)
