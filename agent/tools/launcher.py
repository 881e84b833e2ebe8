"""Starts a custom plugin inside its process: `launcher.py STDIN (exec|no-exec) ENTRYPOINT ARGUMENTS...`.

Mounts and namespaces enforce read, write and network. They cannot enforce `exec`, since the sandbox must
start Python itself, so this asks the kernel to refuse every later execve. It imports nothing of Forge's.
"""

import ctypes
import errno
import os
import platform
import runpy
import struct
import sys
from pathlib import Path

# The audit architecture, and the numbers of execve and execveat.
_MACHINES = {"x86_64": (0xC000003E, 59, 322), "aarch64": (0xC00000B7, 221, 281)}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _DENY = 0x7FFF0000, 0x00050000 | errno.EPERM
_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER_MODE = 38, 22, 2


def forbid_exec() -> bool:
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        return False
    architecture, execve, execveat = _MACHINES[platform.machine()]
    instructions = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 5, architecture),
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 3, 0, 0x40000000),  # the x32 calls, which have an execve of their own
        (_IF_EQUAL, 2, 0, execve),
        (_IF_EQUAL, 1, 0, execveat),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _DENY),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    word = ctypes.c_ulong
    refused = prctl(_NO_NEW_PRIVILEGES, word(1), word(0), word(0), word(0))
    return not (refused or prctl(_SET_SECCOMP, word(_FILTER_MODE), program, word(0), word(0)))


def main() -> None:
    _, stdin, mode, *sys.argv = sys.argv
    os.dup2(os.open(stdin, os.O_RDONLY), 0)
    if mode != "exec" and not forbid_exec():
        print("forge-launcher: this system cannot deny `exec` to a plugin. Declare it.", file=sys.stderr)
        sys.exit(125)
    # Cached bytecode is outside the plugin's digest, so it is neither read nor written.
    sys.pycache_prefix = "/dev/null/none"
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
