"""Runs a command as `nobody`. Root starts it under `unshare --mount`."""

import os
import stat
import sys
from pathlib import Path

from tracereplay.sandbox.linux import call

NOBODY = 65534
_BIND_TREE = 0x5000


def open_the_way_to(folders):
    """Python may be installed under root's home. Only this process's view changes."""
    handles = {folder: os.open(folder, os.O_PATH) for folder in folders}
    for folder, handle in sorted(handles.items()):
        for parent in reversed(folder.parents):
            if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
                call("mount", b"tmpfs", os.fsencode(parent), b"tmpfs", 0, b"mode=755")
        if not folder.exists():
            folder.mkdir(parents=True)
            source = f"/proc/self/fd/{handle}".encode()
            call("mount", source, os.fsencode(folder), None, _BIND_TREE, None)


if __name__ == "__main__":
    open_the_way_to({Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1]})
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.execvp(sys.argv[1], sys.argv[1:])
