"""`tracereplay compare`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tracereplay.cli import console, flags, output
from tracereplay.cli.output import Format
from tracereplay.model.base import UsageError
from tracereplay.model.options import Options


class Table(StrEnum):
    CAUSES = "causes"
    PROBLEMS = "problems"


@flags.with_options()
def compare(
    options: Options,
    old: Annotated[Path, typer.Argument(metavar="OLD", help=flags.RUN_HELP)],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Likewise.")],
    trust_recorded: flags.TrustRecorded = None,
    table: Annotated[
        Table | None,
        typer.Option(help="Only this one.", show_default="both; causes in CSV and Parquet"),
    ] = None,
    output_format: output.FormatFlag = None,
    out: output.OutFlag = None,
) -> None:
    """Show the change in pass rate between two releases, by cause and by problem."""
    from tracereplay import pipeline
    from tracereplay.analysis.compare import Comparison
    from tracereplay.analysis.outcomes import Trust
    from tracereplay.render import records, reports
    from tracereplay.render.progress import progress_bar

    chosen = output.choose_format(output_format, out, [old, new])
    with progress_bar(console.errors()) as progress:
        before, after = (pipeline.open_run([path], options, progress) for path in (old, new))
    comparison = Comparison(before, after, Trust(recorded=bool(trust_recorded)))
    if not comparison.shared:
        examples = " against ".join(comparison.first_problems)
        raise UsageError(f"{old} and {new} share no sound problem; they begin with {examples}")
    only = table or (Table.CAUSES if chosen in (Format.CSV, Format.PARQUET) else None)
    names = (old, new) if old.name == new.name else (old.name or old, new.name or new)
    document = reports.comparison_document(comparison, "{} \u2192 {}".format(*names), only)
    if chosen is Format.JSON and table is None:
        details = {
            "warnings": document.warnings,
            "causes": comparison.causes,
            "by_problem": comparison.problems,
        }
        output.write(records.as_json(reports.comparison_figures(comparison) | details), out)
    elif chosen is Format.HTML:
        from tracereplay.render.page import comparison_as_html

        output.write(comparison_as_html(comparison, {"old": before, "new": after}, document), out)
    else:
        output.write_document(document, chosen, out)
