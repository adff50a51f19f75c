"""Gathers many binds under one folder, in a namespace of its own, and then becomes bubblewrap.

bubblewrap reads the whole mount table again for each bind, so its time grows with the square of
their number. It takes one folder that holds them all in a single step.

Usage: python -IS staging.py PLAN COMMAND... This file imports nothing of closurescan, so that it
starts quickly. PLAN holds the folder, and then the source and the name of each bind.
"""

import ctypes
import os
import sys

_NEW_USER_AND_MOUNT_NAMESPACES = 0x10000000 | 0x00020000
_RECURSIVE_BIND = 0x1000 | 0x4000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _enter_namespaces() -> None:
    user, group = os.geteuid(), os.getegid()
    _check(_libc.unshare(_NEW_USER_AND_MOUNT_NAMESPACES))
    settings = {
        "setgroups": "deny",
        "uid_map": f"{user} {user} 1",
        "gid_map": f"{group} {group} 1",
    }
    for name, text in settings.items():
        with open(f"/proc/self/{name}", "wb") as file:
            file.write(text.encode())


def _place(source: bytes, target: bytes) -> None:
    if os.path.isdir(source):
        os.mkdir(target)
    else:
        os.mknod(target)
    _check(_libc.mount(source, target, None, ctypes.c_ulong(_RECURSIVE_BIND), None))


def main(plan: str, *command: str) -> None:
    with open(plan, "rb") as file:
        folder, *words = file.read().split(b"\0")
    _enter_namespaces()
    # The folder may hold symlinks already, which a new file system would cover.
    links = {name: os.readlink(folder + b"/" + name) for name in os.listdir(folder)}
    _check(_libc.mount(b"tmpfs", folder, b"tmpfs", ctypes.c_ulong(0), b"mode=755"))
    for name, target in links.items():
        os.symlink(target, folder + b"/" + name)
    for source, name in zip(words[::2], words[1::2], strict=True):
        _place(source, folder + b"/" + name)
    os.execve(command[0], command, {})


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"bwrap: its mounts could not be prepared: {error}")
