"""The system calls that containment needs and Python 3.11 does not wrap."""

import ctypes
import os
import re
import resource
import signal

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522


def call(function: str, *arguments: int | bytes | None) -> int:
    """Call into libc, and raise OSError where it fails."""
    widened = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")
    return result


def is_at_least(major: int, minor: int) -> bool:
    """Of the kernel's release."""
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (major, minor)


def lower_limit(kind: int, most: int) -> None:
    limits = (
        most if old == resource.RLIM_INFINITY else min(old, most)
        for old in resource.getrlimit(kind)
    )
    soft, hard = limits
    resource.setrlimit(kind, (soft, hard))


def die_with_parent() -> None:
    call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def adopt_orphans() -> None:
    """Keep descendants in this process's tree when their parent exits, so that none is lost."""
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def drop_privileges() -> None:
    """Give up every capability, and the means of regaining one by running a program."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = _CAPABILITY_VERSION_3.to_bytes(4, "little") + bytes(4)
    call("capset", header, bytes(24))
