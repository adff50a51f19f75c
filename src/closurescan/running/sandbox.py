"""The sandbox: bubblewrap, with a few files in sight and a small machine around them."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from closurescan import limits, subprocesses
from closurescan.errors import ClosurescanError
from closurescan.model.paths import lies_in
from closurescan.model.text import clipped
from closurescan.running.watchdog import Watchdog

FIRST_PID = 2  # Number 1 is bubblewrap's own.
WRITABLE = ("/tmp", "/dev/shm")
HOME = "/tmp/home"
USER = "user"
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--uid", "1000", "--gid", "1000", "--hostname", "localhost"),
    *("--die-with-parent", "--new-session", "--clearenv"),
)
_SETTINGS = {
    "passwd": f"root:x:0:0::/root:/bin/sh\n{USER}:x:1000:1000:User:{HOME}:/bin/sh\n",
    "group": f"root:x:0:\n{USER}:x:1000:\n",
    "hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "os-release": 'NAME="Linux"\nID=linux\nPRETTY_NAME="Linux"\n',
    "machine-id": "0123456789abcdef" * 2 + "\n",
}
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/ca-bundle.crt")
_PUBLIC_FACTS = (
    "/etc/protocols",
    "/etc/services",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
)
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Sight(NamedTuple):
    """The files of this machine that a sandbox sees, read-only."""

    binds: dict[str, str]  # by the path inside
    links: dict[str, str]  # symlinks, with their targets

    def shows(self, real_path: str) -> bool:
        return lies_in(real_path, self.binds)


class Command(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str]
    timeout: float
    cancelled: Callable[[], bool]


@cache
def why_no_sandbox() -> str | None:
    """Say what is wrong and what would mend it. Many machines have bubblewrap and forbid its use."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    program = shutil.which("bwrap")
    if program is None:
        return "bubblewrap is not installed: put its bwrap, 0.8 or later, on PATH"
    mounts = ("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
    trial = [program, *_ISOLATION, *mounts, program, "--version"]
    try:
        done = subprocesses.run(trial, timeout=30, env={})
    except ClosurescanError as error:
        return str(error)
    if done.status == 0:
        return None
    return f"bubblewrap fails ({clipped(done.stderr.strip(), 200)}): {_remedy(done.stderr)}"


def _remedy(complaint: str) -> str:
    if "Unknown option" in complaint:
        return "install 0.8 or later"
    with suppress(OSError):
        if _APPARMOR_SWITCH.read_text().strip() == "1":
            return (
                "AppArmor restricts user namespaces here, as on Ubuntu 24.04; give bwrap a profile"
                " that allows them, or run sysctl kernel.apparmor_restrict_unprivileged_userns=0"
            )
    return (
        "allow user namespaces; Docker needs --security-opt seccomp=unconfined, apparmor=unconfined"
        " and systempaths=unconfined, and Ubuntu 24.04 an AppArmor profile for bwrap"
    )


def run_confined(
    command: Command, sight: Sight, folder: Path, shared: Mapping[str, Path]
) -> subprocesses.Completed:
    """Run a command in a new sandbox. It may write to the `shared` files, and to no other of ours.

    `folder` is an empty one for our own use.
    """
    env = {**variables(HOME, "/tmp", _BUNDLES[0]), **command.env}
    options = [
        *_ISOLATION,
        *_machine(),
        *_mounts(Sight(_settings(folder) | sight.binds, sight.links)),
        *(word for inside, file in shared.items() for word in ("--bind", str(file), inside)),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", HOME),
        # They are set inside, or a bad LD_LIBRARY_PATH would be bubblewrap's problem first.
        *(word for pair in env.items() for word in ("--setenv", *pair)),
    ]
    return _supervised(options, command)


def variables(home: str, temporary: str, bundle: str) -> dict[str, str]:
    return {
        "HOME": home,
        "TMPDIR": temporary,
        "USER": USER,
        "LOGNAME": USER,
        "LANG": "C",
        "SHELL": "/bin/sh",
        "TERM": "dumb",
        **dict.fromkeys(("SSL_CERT_FILE", "NIX_SSL_CERT_FILE"), bundle),
    }


def ca_bundle() -> str:
    import certifi

    return certifi.where()


def _machine() -> Iterator[str]:
    yield from ("--proc", "/proc", "--dev", "/dev")
    for folder in WRITABLE:
        yield from ("--size", str(limits.RUN_WRITTEN_BYTES), "--tmpfs", folder)
    yield from ("--dir", HOME)


def _settings(folder: Path) -> dict[str, str]:
    """Write the files that code expects of any machine. None tells anything of this one's users."""
    for name, text in _SETTINGS.items():
        (folder / name).write_text(text)
    return {
        **{f"/etc/{name}": str(folder / name) for name in _SETTINGS},
        **dict.fromkeys(_BUNDLES, ca_bundle()),
        **{path: path for path in _PUBLIC_FACTS if os.path.exists(path)},
    }


def _mounts(sight: Sight) -> Iterator[str]:
    for inside, location in sight.binds.items():
        yield from ("--ro-bind", location, inside)
    for inside, target in sight.links.items():
        yield from ("--symlink", target, inside)


def _supervised(options: list[str], command: Command) -> subprocesses.Completed:
    """bubblewrap names its first process, and holds it back until the limits are on it."""
    watchdogs: list[Watchdog] = []
    with ExitStack() as stack:
        (info, its_info), (its_gate, gate) = _pipe(stack), _pipe(stack)

        def started(_: int) -> None:
            its_info.close()
            if told := info.read():
                with suppress(FileNotFoundError, ProcessLookupError):  # Its set-up has failed.
                    watchdogs.append(Watchdog(json.loads(told)["child-pid"], WRITABLE))
                    stack.callback(watchdogs[0].end)
            gate.close()

        descriptors = (its_info.fileno(), its_gate.fileno())
        holding = ("--info-fd", str(descriptors[0]), "--block-fd", str(descriptors[1]))
        return subprocesses.run(
            command.argv,
            wrapper=[shutil.which("bwrap") or "bwrap", *holding, *options, "--"],
            timeout=command.timeout,
            env={},
            stdout=stack.enter_context(open(os.devnull, "wb")),
            cancelled=command.cancelled,
            pass_fds=descriptors,
            started=started,
            watch=lambda: watchdogs[0].look() if watchdogs else None,
        )


def _pipe(stack: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return stack.enter_context(open(reading, "rb")), stack.enter_context(open(writing, "wb"))
