"""The sandbox: bubblewrap, with a few files in sight and a small machine around them."""

import json
import marshal
import os
import select
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple

from closurescan import limits
from closurescan.errors import ClosurescanError, SandboxLimitError, StillRunningError
from closurescan.imports.running import staging
from closurescan.imports.running.watchdog import Watchdog
from closurescan.model.paths import StorePath, lies_in
from closurescan.model.text import clipped
from closurescan.nix import subprocesses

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
_PUBLIC_FILES = ("/etc/protocols", "/etc/services")
_PUBLIC_FOLDERS = ("/sys/devices/system/cpu", "/sys/devices/system/node")
_MOST_SEPARATE_BINDS = 80  # With fewer, bubblewrap is done before staging.py has started.
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class SandboxMounts(NamedTuple):
    """The files of this machine that a sandbox sees, read-only."""

    binds: dict[str, str]  # by the path inside
    links: dict[str, str]  # symlinks, with their targets

    def shows(self, real_path: str) -> bool:
        return lies_in(real_path, self.binds)


class _Plan(NamedTuple):
    """The arguments of `staging.gather`."""

    folder: str
    binds: dict[str, str]
    links: dict[str, str]


class Command(NamedTuple):
    """A program to start in a sandbox, with what is made for it there."""

    argv: Sequence[str]
    env: Mapping[str, str]
    timeout: float
    cancelled: Callable[[], bool]
    files: Mapping[str, bytes]  # to be written for it, by their paths
    links: Mapping[str, str]  # likewise, with their targets
    consume: Callable[[str], bool] | None = None  # as for `subprocesses.run`
    is_program: bool = False  # It need not end by itself, and may print its errors to stdout.

    def run(self, **settings: Any) -> subprocesses.Completed:
        """Run it with these further settings of `subprocesses.run`, and keep only its errors."""
        return subprocesses.run(
            self.argv,
            timeout=self.timeout,
            stdout=None if self.is_program else subprocesses.DISCARDED,
            merges_output=self.is_program,
            consume=self.consume,
            cancelled=self.cancelled,
            **settings,
        )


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
    command: Command, mounts: SandboxMounts, folder: Path, shared: Mapping[str, Path]
) -> subprocesses.Completed:
    """Run a command in a new sandbox. It may write to the `shared` files, and to no other of ours.

    `folder` is an empty one for our own use.
    """
    bubblewrap = shutil.which("bwrap") or "bwrap"
    store = _store_among(mounts)
    if store is None:
        return _run([bubblewrap], command, mounts, shared)
    plan, staged = _staged(store, mounts, folder / "store")

    # The mounts stay with the thread that makes them, so that must not be the one that cleans up.
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(staging.gather, *plan).result()
        except OSError:
            pass  # Only root and our own workers may mount.
        else:
            return thread.submit(_run, [bubblewrap], command, staged, shared).result()

    if len(plan.binds) > _MOST_SEPARATE_BINDS:
        (folder / "plan").write_bytes(marshal.dumps(tuple(plan)))
        stager = [sys.executable, "-IS", staging.__file__, str(folder / "plan")]
        done = _run([*stager, bubblewrap], command, staged, shared)
        # Ubuntu's AppArmor may let no program but bubblewrap make namespaces.
        if not (done.status == 1 and done.stderr.startswith("bwrap:")):
            return done
    return _run([bubblewrap], command, mounts, shared)


def _run(
    program: list[str], command: Command, mounts: SandboxMounts, shared: Mapping[str, Path]
) -> subprocesses.Completed:
    options = [*_ISOLATION, "--proc", "/proc", "--dev", "/dev"]
    for writable in WRITABLE:
        options += ["--size", str(limits.RUN_WRITTEN_BYTES), "--tmpfs", writable]
    options += ["--dir", HOME]
    for inside, file in shared.items():
        options += ["--bind", str(file), inside]
    for inside in _PUBLIC_FOLDERS:
        options += ["--ro-bind-try", inside, inside]

    with ExitStack() as stack:
        # A copy is much cheaper than a mount.
        descriptors = []
        for inside, content in {**_machine_files(), **command.files}.items():
            descriptors.append(_as_descriptor(content, stack))
            options += ["--file", str(descriptors[-1]), inside]
        options += ["--symlink", *_BUNDLES]
        for inside, location in mounts.binds.items():
            options += ["--ro-bind", location, inside]
        for inside, target in {**mounts.links, **command.links}.items():
            options += ["--symlink", target, inside]
        options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", HOME]
        # They are set inside, or a bad LD_LIBRARY_PATH would be bubblewrap's problem first.
        for name, value in {**variables(HOME, "/tmp", _BUNDLES[0]), **command.env}.items():
            options += ["--setenv", name, value]
        return _supervised(program, options, descriptors, command, stack)


def variables(home: str, temporary: str, bundle: str) -> dict[str, str]:
    return {
        "HOME": home,
        "TMPDIR": temporary,
        "USER": USER,
        "LOGNAME": USER,
        "LANG": "C",
        "SHELL": "/bin/sh",
        "TERM": "dumb",
        # Idle BLAS threads would spin for a tenth of a second, on the cores of other sandboxes.
        "OPENBLAS_THREAD_TIMEOUT": "4",
        **dict.fromkeys(("SSL_CERT_FILE", "NIX_SSL_CERT_FILE"), bundle),
    }


def ca_bundle() -> str:
    import certifi

    return certifi.where()


@cache
def _machine_files() -> dict[str, bytes | Path]:
    """Give the files that code expects of any machine. None tells anything of this one's users."""
    files: dict[str, bytes | Path] = {_BUNDLES[0]: Path(ca_bundle())}
    for name, text in _SETTINGS.items():
        files[f"/etc/{name}"] = text.encode()
    for path in _PUBLIC_FILES:
        if os.access(path, os.R_OK):
            files[path] = Path(path)
    return files


def _as_descriptor(content: bytes | Path, stack: ExitStack) -> int:
    if isinstance(content, Path):
        return stack.enter_context(content.open("rb")).fileno()
    if len(content) <= select.PIPE_BUF:  # A pipe is far cheaper to make than a file.
        reading, writing = _pipe(stack)
        with writing:
            writing.write(content)
        return reading.fileno()
    descriptor = stack.enter_context(tempfile.TemporaryFile()).fileno()  # noqa: SIM115
    os.pwrite(descriptor, content, 0)
    return descriptor


def _store_among(mounts: SandboxMounts) -> str | None:
    """Name the store that most binds lie in, if all that is shown of it is whole store paths."""
    folders = Counter(path.rpartition("/")[0] for path in mounts.binds)
    for folder, _ in folders.most_common(1):
        inside = (path for path in (*mounts.binds, *mounts.links) if lies_in(path, [folder]))
        if folder and all(str(StorePath.containing(path)) == path for path in inside):
            return folder
    return None


def _staged(store: str, mounts: SandboxMounts, folder: Path) -> tuple[_Plan, SandboxMounts]:
    """Plan to gather the store's paths in a new folder, and give mounts that show that."""
    folder.mkdir()
    binds, other_binds = _split(mounts.binds, store)
    links, other_links = _split(mounts.links, store)
    staged = SandboxMounts({**other_binds, store: str(folder)}, other_links)
    return _Plan(str(folder), binds, links), staged


def _split(by_path: Mapping[str, str], store: str) -> tuple[dict[str, str], dict[str, str]]:
    """Give the entries of the store by their names, and those outside it by their paths."""
    inside, outside = {}, {}
    for path, value in by_path.items():
        folder, _, name = path.rpartition("/")
        if folder == store:
            inside[name] = value
        else:
            outside[path] = value
    return inside, outside


def _supervised(
    program: list[str],
    options: list[str],
    descriptors: list[int],
    command: Command,
    stack: ExitStack,
) -> subprocesses.Completed:
    """bubblewrap names its first process, and holds it back until the limits are on it."""
    watchdog: Watchdog | None = None
    info, its_info = _pipe(stack)
    its_gate, gate = _pipe(stack)

    def started(_: int) -> None:
        nonlocal watchdog
        its_info.close()
        its_gate.close()
        if told := info.read():
            with suppress(FileNotFoundError, ProcessLookupError):  # Its set-up has failed.
                watchdog = Watchdog(json.loads(told)["child-pid"], WRITABLE)
                stack.callback(watchdog.end)
        _open_gate(gate, command)

    def watch() -> None:
        if watchdog:
            watchdog.look()
        if watchdog and command.is_program and watchdog.has_settled:
            raise StillRunningError

    holding = ("--info-fd", str(its_info.fileno()), "--block-fd", str(its_gate.fileno()))
    return command.run(
        wrapper=[*program, *holding, *options, "--"],
        env={},
        pass_fds=(*descriptors, its_info.fileno(), its_gate.fileno()),
        started=started,
        watch=watch,
    )


def _open_gate(gate: IO[bytes], command: Command) -> None:
    """Return once the mounts are made, so that they do not count against the command's time.

    bubblewrap reads the gate and closes it as its last step before it starts the command.
    """
    with suppress(BrokenPipeError):
        os.write(gate.fileno(), b".")
    closing = select.poll()
    closing.register(gate, select.POLLERR)
    for _ in range(10 * limits.RUN_SETUP_SECONDS):
        if closing.poll(100) or command.cancelled():
            return
    raise SandboxLimitError(f"had no sandbox after {limits.RUN_SETUP_SECONDS} s")


def _pipe(stack: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return stack.enter_context(open(reading, "rb")), stack.enter_context(open(writing, "wb"))
