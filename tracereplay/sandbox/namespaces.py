"""A private view of the machine: no network, no other processes, and few files."""

import contextlib
import os
import resource
from pathlib import Path

from tracereplay.sandbox.linux import call, is_at_least, lower_limit
from tracereplay.sandbox.policy import SYSTEM_FOLDERS, Policy, device_files

_NEW_MOUNTS, _NEW_IPC, _NEW_USERS = 0x20000, 0x8000000, 0x10000000
_NEW_PIDS, _NEW_NETWORK = 0x20000000, 0x40000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
_DETACH = 2
# A remount must repeat these flags, and statvfs numbers them as mount does.
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
# Threads count too, and torch starts a few for each core.
_MOST_TASKS = 4096
_SHARED_BYTES = 1 << 30


def unshare() -> None:
    """Enter new namespaces. The next child is the first process of the new process tree."""
    user, group = os.getuid(), os.getgid()
    call("unshare", _NEW_USERS | _NEW_MOUNTS | _NEW_PIDS | _NEW_NETWORK | _NEW_IPC)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def change_root(policy: Policy) -> None:
    """Replace the file system with one that holds only what the policy names, at the same paths."""
    _mount(None, Path("/"), None, _RECURSIVE | _PRIVATE)
    root = policy.scratch / ".root"
    root.mkdir()
    _mount("tmpfs", root, "tmpfs", 0)

    # Submissions often write to /tmp by name. It comes first, since other paths may lie below it.
    _bind(policy.scratch / "tmp", root / "tmp")
    (root / "dev/shm").mkdir(parents=True)
    _mount("tmpfs", root / "dev/shm", "tmpfs", 0, f"size={_SHARED_BYTES},nr_inodes={_MOST_TASKS}")
    for device in device_files():
        _bind(device, _inside(root, device))
    (root / "dev/fd").symlink_to("/proc/self/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        (root / "dev" / name).symlink_to(f"/proc/self/fd/{number}")
    for folder in _outermost([*SYSTEM_FOLDERS, *policy.readable]):
        _bind(folder, _inside(root, folder), _RECURSIVE)
        _make_read_only(_inside(root, folder))
    for path in policy.hidden:
        _hide(_inside(root, path))
    _bind(policy.scratch, _inside(root, policy.scratch))
    (root / "proc").mkdir()
    _mount("proc", root / "proc", "proc", 0)
    _cap_kernel_objects(root / "proc/sys/kernel")
    for name in ("sys", "sysrq-trigger", "irq", "bus"):
        if (controls := root / "proc" / name).exists():
            _bind(controls, controls, _RECURSIVE)
            _make_read_only(controls)

    os.chdir(root)
    call("syscall", _PIVOT_ROOT[os.uname().machine], b".", b".")
    call("umount2", b".", _DETACH)
    _make_read_only(Path("/"))


def _cap_kernel_objects(settings: Path) -> None:
    """A fork bomb can outrun the supervisor, and it does not see System V's shared memory."""
    with contextlib.suppress(OSError):
        (settings / "shmall").write_text(str(_SHARED_BYTES // resource.getpagesize()))
    # Before these releases, each cap was the whole user's or the whole machine's.
    if is_at_least(5, 14):
        lower_limit(resource.RLIMIT_NPROC, _MOST_TASKS)  # It does not bind root.
    if is_at_least(6, 14):
        with contextlib.suppress(OSError):
            (settings / "pid_max").write_text(str(_MOST_TASKS))


def _hide(target: Path) -> None:
    if target.is_dir():
        _mount("tmpfs", target, "tmpfs", _READ_ONLY)
    elif target.exists():
        _mount(os.devnull, target, None, _BIND)


def _outermost(paths: list[Path]) -> list[Path]:
    existing = sorted({form for path in paths if path.exists() for form in (path, path.resolve())})
    return [path for path in existing if not set(path.parents) & set(existing)]


def _inside(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def _bind(source: Path, target: Path, flags: int = 0) -> None:
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    _mount(str(source), target, None, _BIND | flags)


def _make_read_only(target: Path) -> None:
    kept = os.statvfs(target).f_flag & _LOCKED_FLAGS
    _mount(None, target, None, _REMOUNT | _BIND | _READ_ONLY | kept)


def _mount(
    source: str | None, target: Path, kind: str | None, flags: int, options: str = ""
) -> None:
    texts = [os.fsencode(each) if each else None for each in (source, target, kind, options)]
    call("mount", *texts[:3], flags, texts[3])
