"""`tracereplay categories`"""

from typing import Annotated

import typer

from tracereplay.cli import console


def categories(
    name: Annotated[
        str | None,
        typer.Argument(help="A category such as stub.fallback, or a family such as stub."),
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print all of them as a Markdown page.")
    ] = False,
) -> None:
    """Explain the failure categories, each with an example and its fix."""
    from tracereplay.render import catalog
    from tracereplay.rules.catalog import select

    out = console.output()
    if markdown:
        print(catalog.as_markdown(), end="")
    elif name is None:
        catalog.print_overview(out)
    else:
        for index, category in enumerate(select(name)):
            if index:
                out.print()
            catalog.print_entry(category, out)
