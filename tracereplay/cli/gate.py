"""`tracereplay gate`"""

from pathlib import Path
from typing import Annotated

import typer

from tracereplay.cli import console, flags, output
from tracereplay.model.options import Options


@flags.with_options()
def gate(
    options: Options,
    new: Annotated[list[Path], typer.Argument(metavar="NEW", help=flags.RUN_HELP)],
    baseline: Annotated[
        list[Path] | None,
        typer.Option(metavar="OLD", help="Fail on a drop from this release; repeat it for shards."),
    ] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option("--max", metavar="CATEGORY=N", help="A family works too, as in stub=0."),
    ] = None,
    min_pass_rate: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Such as 0.6 or 60%.")
    ] = None,
    margin: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="The drop that a pass must rule out.", show_default="10%"
        ),
    ] = None,
    trust_recorded: flags.TrustRecorded = None,
    require_gpu: Annotated[
        bool | None, typer.Option("--require-gpu", help="Emulated verdicts count as unknown.")
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="These settings as TOML.", show_default="./pyproject.toml"
        ),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    summary: Annotated[Path | None, typer.Option(metavar="FILE", help="Write Markdown.")] = None,
) -> None:
    """Decide on a release. Exits with 0 for a pass, 1 for a failure and 3 if inconclusive."""
    from tracereplay import pipeline
    from tracereplay.analysis.gate import decide, require_a_check
    from tracereplay.analysis.policy import parse_limits, read_policy
    from tracereplay.render.junit import decision_as_junit
    from tracereplay.render.markdown import decision_as_markdown
    from tracereplay.render.progress import progress_bar
    from tracereplay.render.terminal import print_decision

    chosen = read_policy(policy).updated(
        {
            "max": parse_limits(limits or []),
            "min_pass_rate": min_pass_rate,
            "margin": margin,
            "trust_recorded": trust_recorded,
            "require_gpu": require_gpu,
        }
    )
    require_a_check(chosen, has_baseline=baseline is not None)
    output.check_writable(junit, summary, read=[*new, *(baseline or ())])
    with progress_bar(console.errors()) as progress:
        old = pipeline.open_run(baseline, options, progress) if baseline else None
        decision = decide(pipeline.open_run(new, options, progress), old, chosen)
    print_decision(decision, console.output())
    if junit:
        output.write(decision_as_junit(decision), junit)
    if summary:
        output.write(decision_as_markdown(decision), summary)
    raise typer.Exit(decision.exit_code)
