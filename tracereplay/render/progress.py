"""A progress bar on standard error."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

_LOG_EVERY_S = 30


class Bar:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task: TaskID | None = None
        self._logged_at = time.monotonic()

    def begin(self, activity: str, total: int) -> None:
        if self._task is not None:
            self._progress.remove_task(self._task)
        self._task = self._progress.add_task(activity, total=total)

    def advance(self) -> None:
        assert self._task is not None
        self._progress.advance(self._task)
        # A CI log cannot show a bar, but a silent job looks hung.
        if self._progress.disable and time.monotonic() - self._logged_at > _LOG_EVERY_S:
            self._logged_at = time.monotonic()
            task = self._progress.tasks[-1]
            self._progress.console.print(
                f"{task.description}: {task.completed:.0f} of {task.total:.0f}"
            )


@contextlib.contextmanager
def progress_bar(console: Console) -> Iterator[Bar]:
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with contextlib.nullcontext() if progress.disable else progress:
        yield Bar(progress)
