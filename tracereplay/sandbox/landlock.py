"""File and TCP rules that the kernel enforces without any privilege (Linux 5.13 and later)."""

import os
import struct
from pathlib import Path

from tracereplay.sandbox.linux import call
from tracereplay.sandbox.policy import SYSTEM_FOLDERS, Layer, Policy, device_files

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1, 1 << 1, 1 << 2, 1 << 3, 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_APPLIES_TO_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_TCP_BIND_AND_CONNECT = _SOCKETS_AND_SIGNALS = 0b11


def restrict(policy: Policy) -> None:
    version = call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    everything = (1 << {1: 13, 2: 14}.get(version, 15)) - 1
    handled = [everything]
    if version >= 4:
        handled.append(_TCP_BIND_AND_CONNECT)
    if version >= 6:
        handled.append(_SOCKETS_AND_SIGNALS)
    attributes = struct.pack(f"{len(handled)}Q", *handled)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)

    # CUDA names its threads by writing under /proc/self/task.
    writable = [policy.scratch, Path("/proc/self/task"), *device_files()]
    if Layer.NAMESPACES in policy.layers:
        writable += [Path("/tmp"), Path("/dev/shm")]
    for path in (*SYSTEM_FOLDERS, Path("/proc"), *policy.readable):
        _allow(ruleset, path, _READ)
    for path in writable:
        _allow(ruleset, path, everything)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: Path, access: int) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        access &= _APPLIES_TO_FILES
    # Left open: /proc forgets an entry that nobody holds, and the rule would go with it.
    descriptor = os.open(path, os.O_PATH | os.O_CLOEXEC)
    call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, descriptor), 0)
    if not path.is_relative_to("/proc"):
        os.close(descriptor)
