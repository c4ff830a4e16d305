"""`tracereplay cache`"""

from enum import StrEnum
from typing import Annotated

import typer
from rich import box
from rich.filesize import decimal
from rich.table import Table

from tracereplay.cli import console, flags
from tracereplay.render.text import plain


class Action(StrEnum):
    INFO = "info"
    TRIM = "trim"
    CLEAR = "clear"


def cache(
    action: Annotated[
        Action, typer.Argument(help="trim evicts down to the cap; clear evicts everything.")
    ] = Action.INFO,
    cache_dir: flags.CacheDir = None,
) -> None:
    """Inspect or clear the cache of builds and replays."""
    from tracereplay.build.cache import Cache, Shelf

    store, out = Cache(cache_dir), console.output()
    if action is not Action.INFO:
        evicted = store.trim(store.cap if action is Action.TRIM else 0)
        out.print(f"Freed {decimal(sum(entry.size for entry in evicted))}.")
    entries = store.entries()
    if action is Action.CLEAR and entries:
        console.inform("The rest is in use by a run in progress.")
    table = Table("holds", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("entries", justify="right")
    table.add_column("size", justify="right")
    for shelf in Shelf:
        sizes = [entry.size for entry in entries if entry.shelf is shelf]
        table.add_row(shelf.value, f"{len(sizes):,}", decimal(sum(sizes)))
    total = decimal(sum(entry.size for entry in entries))
    out.print(plain(f"{store.folder}: {total} of at most {decimal(store.cap)}"), soft_wrap=True)
    out.print(table)
