"""A run's scratch space: removed afterwards, or by the next run if this one is killed."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tracereplay.model.base import UsageError

_PREFIX, _MARKER = "tracereplay-", ".scratch"
_LEAST_FREE_BYTES = 32 << 20
_PATIENCE_S, _POLL_S = 3, 0.25


@contextlib.contextmanager
def run_folder() -> Iterator[Path]:
    try:
        parent = Path(tempfile.gettempdir()).resolve()
        _sweep(parent)
        require_room(parent)
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    except OSError as error:
        raise UsageError(f"no scratch folder can be made ({error}); set TMPDIR") from error
    with _claimed(folder):
        try:
            (folder / _MARKER).touch()
            yield folder
        finally:
            remove_folder(folder)


def require_room(*folders: Path) -> None:
    """Stops the run if a disk stays full. For a moment, that may be one attempt's doing."""
    deadline = time.monotonic() + _PATIENCE_S
    while full := [each for each in folders if shutil.disk_usage(each).free < _LEAST_FREE_BYTES]:
        if time.monotonic() > deadline:
            raise UsageError(
                f"the disk that holds {full[0]} is full; make room, and the same command resumes"
            )
        time.sleep(_POLL_S)


def remove_folder(folder: Path) -> None:
    """A worker may have left folders that even their owner cannot enter, or nested them deeply."""
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            subprocess.run([*command, folder], capture_output=True, check=False)


def _sweep(parent: Path) -> None:
    for marker in parent.glob(f"{_PREFIX}*/{_MARKER}"):
        with contextlib.suppress(OSError), _claimed(marker.parent):
            if marker.parent.lstat().st_uid == os.getuid():
                remove_folder(marker.parent)


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Raises BlockingIOError while the folder's run lives."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
