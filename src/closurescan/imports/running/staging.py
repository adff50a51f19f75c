"""Gathers many binds under one folder, in a mount namespace that nothing else sees.

bubblewrap reads the whole mount table again for each bind, so its time grows with the square of
their number. It takes one folder that holds them all in a single step.

A process that may not mount starts this file: python -IS staging.py PLAN COMMAND... PLAN holds the
arguments of `gather`. The file imports nothing of closurescan, so that it starts quickly.
"""

import ctypes
import marshal
import os
import sys

_NEW_USER_NAMESPACE, _NEW_MOUNT_NAMESPACE = 0x10000000, 0x00020000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000
_CAPSET_VERSION, _CAP_SYS_ADMIN = 0x20080522, 1 << 21
_libc = ctypes.CDLL(None, use_errno=True)


def gather(folder: str, binds: dict[str, str], links: dict[str, str]) -> None:
    """Fill a folder with binds and symlinks, by name. Only this thread and its children see them."""
    _check(_libc.unshare(_NEW_MOUNT_NAMESPACE))
    _mount("none", "/", _RECURSIVE | _SLAVE)  # Otherwise root's mounts would show outside.
    _mount("tmpfs", folder, 0, b"tmpfs", b"mode=755")
    for name, target in links.items():
        os.symlink(target, f"{folder}/{name}")
    for name, source in binds.items():
        if os.path.isdir(source):
            os.mkdir(f"{folder}/{name}")
        else:
            os.mknod(f"{folder}/{name}")
        _mount(source, f"{folder}/{name}", _RECURSIVE | _BIND)


def gain_right_to_mount() -> None:
    """Move this process into a user namespace, if it may mount there. It must have one thread."""
    if os.geteuid() == 0:  # Root would lose its access to the files of other users.
        return
    # There is no way back, and Ubuntu's AppArmor refuses only after the first step.
    trial = os.fork()
    if trial == 0:
        try:
            _enter_user_namespace()
            gather("/", {}, {})
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(trial, 0)[1] == 0:
        _enter_user_namespace()


def _enter_user_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    _check(_libc.unshare(_NEW_USER_NAMESPACE))
    settings = {
        "setgroups": "deny",
        "uid_map": f"{user} {user} 1",
        "gid_map": f"{group} {group} 1",
    }
    for name, text in settings.items():
        with open(f"/proc/self/{name}", "wb") as file:
            file.write(text.encode())
    # The other capabilities would let it read files whose modes forbid that.
    header = (ctypes.c_uint32 * 2)(_CAPSET_VERSION)
    effective_and_permitted = (ctypes.c_uint32 * 6)(_CAP_SYS_ADMIN, _CAP_SYS_ADMIN)
    _check(_libc.capset(header, effective_and_permitted))


def _mount(
    source: str, target: str, flags: int, kind: bytes | None = None, options: bytes | None = None
) -> None:
    paths = (os.fsencode(source), os.fsencode(target))
    _check(_libc.mount(*paths, kind, ctypes.c_ulong(flags), options))


def _check(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def main(plan: str, *command: str) -> None:
    with open(plan, "rb") as file:
        folder, binds, links = marshal.load(file)
    _enter_user_namespace()
    gather(folder, binds, links)
    os.execve(command[0], command, {})


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"bwrap: its mounts could not be prepared: {error}")
