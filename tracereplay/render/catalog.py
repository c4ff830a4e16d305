"""The categories, for the terminal and for the manual."""

from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracereplay.model.category import Category
from tracereplay.rules.catalog import catalog

_INTRODUCTION = """\
# Categories

Every attempt that does not pass has one primary cause, named `family.name`. Its owner is the agent,
unless the family is `log`, `harness`, `problem` or `environment`. [Verdicts](verdicts.md) says how
the primary cause is chosen.

<!-- Made by `tracereplay categories --markdown` from tracereplay/rules/catalog.toml. -->
"""


def print_overview(console: Console) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("category", style="bold", no_wrap=True)
    table.add_column("owner", no_wrap=True)
    table.add_column("meaning")
    for category, entry in catalog().items():
        table.add_row(category.value, category.owner.value, Text(entry.meaning))
    console.print(table)


def print_entry(category: Category, console: Console) -> None:
    entry = catalog()[category]
    console.print(Text(category, "bold") + Text(f"  (owner: {category.owner})", "dim"))
    console.print(Text(entry.meaning))
    for label, text in (
        ("example", entry.example),
        ("not this", entry.not_this),
        ("fix", entry.fix),
    ):
        if text:
            console.print(Text(f"  {label}: ", "green") + Text(text))


def as_markdown() -> str:
    lines = [_INTRODUCTION]
    for family, entries in groupby(catalog().items(), key=lambda item: item[0].family):
        lines += [f"## {family}", "", "| category | meaning | example | fix |", "|---|---|---|---|"]
        for category, entry in entries:
            meaning = (
                f"{entry.meaning} *Not this:* {entry.not_this}" if entry.not_this else entry.meaning
            )
            lines.append(f"| `{category}` | {meaning} | {entry.example} | {entry.fix} |")
        lines.append("")
    return "\n".join(lines)
