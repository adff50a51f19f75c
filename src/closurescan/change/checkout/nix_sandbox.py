"""A bubblewrap around Nix's evaluator, which sees the store, the system's programs and little else."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from closurescan.errors import ClosurescanError, UsageError
from closurescan.model.paths import lies_in
from closurescan.model.text import clipped, without_credentials
from closurescan.nix import subprocesses
from closurescan.nix.command import QUERY_TIMEOUT, Nix
from closurescan.nix.options import Confinement, Pairs
from closurescan.nix.paths import real_store_dir

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"),
    *("/etc/hosts", "/etc/resolv.conf", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/static/ssl"),
)
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--share-net", "--cap-drop", "ALL", "--die-with-parent"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
)
# nix.conf stays outside, since it may hold tokens. These of its settings go in.
_SETTINGS = (
    *("store", "system", "extra-platforms", "system-features", "use-sqlite-wal", "max-call-depth"),
    *("experimental-features", "flake-registry", "allowed-uris", "allow-import-from-derivation"),
    *("substitute", "substituters", "trusted-public-keys", "require-sigs", "ssl-cert-file"),
    *("sandbox", "max-jobs", "cores"),
)
_VARIABLES = re.compile(
    r"HOME|NIX_(?:STORE_DIR|STATE_DIR|LOG_DIR|REMOTE|DAEMON_SOCKET_PATH)|(?:NIX_)?SSL_CERT_FILE"
    r"|(?i:(?:https?|all|no)_proxy)"
)
_PROBE = 'builtins.toFile "closurescan-probe" ""'


class NixSandbox:
    """Runs Nix's evaluator inside bubblewrap."""

    def __init__(self, nix: Nix, cache: Path, *, is_required: bool) -> None:
        """Nix gets `cache` in place of the user's, which holds what the user has fetched."""
        self._nix = nix
        self._cache = cache
        # They go back to Nix as text. In `Nix.settings`, old releases give features as numbers.
        shown = nix.run("nix", "show-config")
        self.settings: dict[str, str] = dict(re.findall(r"(?m)^(\S+) = (.*)$", shown))
        self.store_dir = nix.run("nix", "eval", "--raw", "--expr", "builtins.storeDir")
        self._state_dir = os.environ.get("NIX_STATE_DIR", "/nix/var/nix")
        cache.mkdir(exist_ok=True)
        self._wrapper: tuple[str, ...] = ()
        self._variables = self._inner_variables()
        try:
            self._wrapper = self._proven_wrapper()
        except ClosurescanError as error:
            if is_required:
                raise UsageError(
                    "without a sandbox the code of a revision could read your files, and Nix cannot"
                    f" run in one here ({clipped(str(error), 200)}); if you trust it, pass --trusted"
                ) from None

    def around(self, readable: Sequence[str]) -> tuple[tuple[str, ...], Pairs]:
        """Return the words that go before Nix's command line, and its variables."""
        if not self._wrapper:
            inherited = subprocesses.clean_environment() | {"NIX_PATH": ""}
            return (), tuple(inherited.items())
        # The store comes last, so that it stays writable inside whatever else is in sight.
        return (*self._wrapper, *_mounts(readable), *self._writable(), "--"), self._variables

    def _proven_wrapper(self) -> tuple[str, ...]:
        """Have Nix write to its store from inside, and see that this is the store that we read."""
        program = shutil.which("bwrap")
        if program is None:
            raise ClosurescanError("bubblewrap is not installed")
        wrapper = (program, *_ISOLATION, *_mounts([*_SYSTEM, *self._own_files()]))
        wrapper += ("--dir", os.getcwd(), "--chdir", os.getcwd())
        trial = Confinement((), (), (*wrapper, *self._writable(), "--"), self._variables)
        inside = Nix(replace(self._nix.options, confinement=trial))
        done = inside.execute("nix", "eval", "--raw", "--expr", _PROBE, timeout=QUERY_TIMEOUT)
        if done.status or re.search(r"(?m)^(?!warning:|\s|$)", done.stderr):
            raise ClosurescanError(" ".join(done.stderr.split()))
        self._nix.run("nix-store", "--check-validity", done.stdout)
        return wrapper

    def _own_files(self) -> Iterator[str]:
        """List what Nix needs beyond the system's folders. It may be a script that starts the real one."""
        argv = self._nix.argv("nix", "--version")
        yield argv[0]
        if not lies_in(os.path.realpath(argv[0]), _SYSTEM):
            env = subprocesses.clean_environment() | {"LD_DEBUG": "libs"}
            log = subprocesses.run(argv, timeout=QUERY_TIMEOUT, env=env).stderr
            yield from re.findall(r"(?m)initialize program: (/.*)$", log)
            yield from map(os.path.dirname, re.findall(r"(?m)calling init: (/.*)$", log))
        named = (self.settings.get(name, "") for name in ("flake-registry", "ssl-cert-file"))
        yield from filter(os.path.isabs, named)
        yield from (value for name, value in self._variables if name.endswith("SSL_CERT_FILE"))
        yield from re.findall(r"file://(/[^?\s]*)", self.settings.get("substituters", ""))

    def _writable(self) -> Iterator[str]:
        real_store = real_store_dir(self.settings.get("store"), self.store_dir)
        if real_store == self.store_dir:
            folders = [real_store, self._state_dir]
        else:  # A store with a root of its own has its state beside it.
            folders = [os.path.dirname(real_store)]
        for folder in (*folders, str(self._cache)):
            yield from ("--bind-try", folder, folder)

    def _inner_variables(self) -> Pairs:
        settings = {name: self.settings[name] for name in _SETTINGS if name in self.settings}
        # Root would open the store itself, which it cannot do from a user namespace.
        has_daemon = os.path.exists(f"{self._state_dir}/daemon-socket/socket")
        if settings.get("store") == "auto" and has_daemon:
            settings["store"] = "daemon"
        settings["build-users-group"] = ""
        variables = {
            **{name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)},
            "PATH": os.pathsep.join(map(os.path.realpath, os.get_exec_path())),
            "XDG_CACHE_HOME": str(self._cache),
            "NIX_CONFIG": "\n".join(f"{name} = {value}" for name, value in settings.items()),
        }
        return tuple((name, without_credentials(value)) for name, value in variables.items())


def _mounts(paths: Sequence[str]) -> Iterator[str]:
    shown: set[str] = set()
    for path in sorted(set(paths)):
        if not lies_in(path, shown) and not lies_in(os.path.dirname(path), _SYSTEM):
            shown.add(path)
            yield from ("--ro-bind-try", path, path)
