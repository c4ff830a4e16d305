"""`diagnose` in a terminal: a line per attempt, then the table of causes."""

from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracereplay.model.diagnosis import Diagnosis, Verdict
from tracereplay.model.options import Attempts
from tracereplay.model.wording import counted
from tracereplay.render.text import plain, verdict_text
from tracereplay.run import Run

_WIDEST_NAME = 40
_LEAST_ROOM_FOR_MESSAGE = 40


def print_summary(run: Run, console: Console) -> None:
    if run.diagnoses:  # A shard may have none.
        _print_lines(run, console)
        console.print()
    if any(diagnosis.category for diagnosis in run.diagnoses):
        console.print(_category_table(run))
        console.print()
    console.print(_totals(run), soft_wrap=True)


def _print_lines(run: Run, console: Console) -> None:
    """Not a table: laying one out for thousands of rows takes longer than diagnosing them."""
    names = [plain(name) for name in _names(run)]
    name_width = min(_WIDEST_NAME, max(len("trace"), *(name.cell_len for name in names)))
    cause_width = max(len("cause"), *(len(each.category or "") for each in run.diagnoses))
    widths = (name_width, len("recorded"), len(Verdict.UNVERIFIED), cause_width)
    room = console.width - sum(widths) - 2 * len(widths)

    def print_row(cells: list[Text], detail: Text) -> None:
        for cell, width in zip(cells, widths, strict=True):
            cell.pad_right(max(0, width - cell.cell_len))
        if console.is_terminal and room < _LEAST_ROOM_FOR_MESSAGE and detail:
            detail = Text("\n    ") + detail
        elif console.is_terminal:
            detail.truncate(room, overflow="ellipsis")
        row = Text("  ").join([*cells, detail])
        row.rstrip()
        console.print(row, soft_wrap=True)

    print_row([Text(title, "bold") for title in ("trace", "recorded", "verdict", "cause")], Text())
    for name, each in zip(names, run.diagnoses, strict=True):
        cells = [
            name,
            Text(each.recorded or "-", "dim"),
            verdict_text(each.verdict),
            Text(each.category or ""),
        ]
        print_row(cells, _detail(each))


def _names(run: Run) -> list[str]:
    uses = Counter(result.trace for result in run.results)
    names = []
    for each in run.diagnoses:
        name = each.trace if uses[each.trace] == 1 else f"{each.source}:{each.trace}"
        shows_turn = run.options.attempts is Attempts.ALL and each.turn is not None
        names.append(f"{name} turn {each.turn}" if shows_turn else name)
    return names


def _detail(diagnosis: Diagnosis) -> Text:
    if diagnosis.category is None:
        count = diagnosis.custom_launches
        launches = f"{count:,} launch{'es' * (count != 1)} of its own on {diagnosis.device}"
        speed = f"; speedup {diagnosis.speedup:.2f}\u00d7" if diagnosis.speedup else ""
        match = "matches" if diagnosis.matches_reference else "as near to float64 as the reference"
        remarks = "".join(
            f"; {each.category}" for each in diagnosis.findings if each.category.is_remark
        )
        return plain(f"{match}, with {launches}{speed}{remarks}", "dim")
    primary = diagnosis.findings[0]
    text = f"line {primary.line}: {primary.message}" if primary.line else primary.message
    if repaired := diagnosis.repaired:
        if repaired.verdict is Verdict.FAIL:
            text += f"; once repaired: {repaired.category}"
        elif repaired.verdict is Verdict.PASS or repaired.built:
            gain = "passes" if repaired.verdict is Verdict.PASS else "builds"
            text += f"; once repaired, it {gain}"
    return plain(text, "dim")


def _category_table(run: Run) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("category", no_wrap=True)
    table.add_column("owner", no_wrap=True)
    for title in ("fail", "unverified", "share"):
        table.add_column(title, justify="right")
    for row in run.categories().to_dict("records"):
        counts = (f"{row[name]:,}" if row[name] else "" for name in ("fail", "unverified"))
        table.add_row(row["category"], row["owner"], *counts, f"{row['share']:.0%}")
    return table


def _totals(run: Run) -> Text:
    verdicts = Counter(diagnosis.verdict for diagnosis in run.diagnoses)
    subject = counted(len(run.results), "trace")
    if run.options.attempts is Attempts.ALL:
        subject = f"{counted(len(run.diagnoses), 'attempt')} in {subject}"
    parts = [Text(f"{verdicts[verdict]:,} ") + verdict_text(verdict) for verdict in Verdict]
    totals = Text(f"{subject}: ") + Text(", ").join(parts) + Text(".")
    if misled := sum(
        each.recorded == "pass" and each.verdict is Verdict.FAIL for each in run.diagnoses
    ):
        totals.append(
            f" {misled:,} of the failures {'was' if misled == 1 else 'were'} recorded as passing."
        )
    return totals
