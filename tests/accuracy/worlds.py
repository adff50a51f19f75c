"""The set of many fields in three worlds, and what really happens when it is imported."""

import json
import re
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import certifi

from examples.private_store import CUDA, PrivateStore

RECIPE = Path(__file__).with_name("many-fields.toml")
_EMPTY = json.dumps(json.dumps({"files": [], "symlinks": {}, "relink": {}}))
_EMPTIED = " ".join(
    f'{name} = prev.{name}.override {{ plan = builtins.toFile "empty.json" {_EMPTY}; }};'
    for name in tomllib.loads(RECIPE.read_text())["removed"]
)
WORLDS = {
    "default": (),
    "held back": CUDA,
    "removed": ("--arg", "overlays", f"[ (final: prev: {{ {_EMPTIED} }}) ]"),
}
NOT_PUBLIC = re.compile(r"test(s|ing|_\w*)?|conftest|setup|examples?|benchmarks?", re.IGNORECASE)
IMPORT_ALL = """
for name in {modules!r}.split():
    try:
        __import__(name)
    except BaseException:
        pass
"""


def host_of(result):
    """Give the attribute of the package beside which a scan has imported another, if any."""
    found = re.search(r"imported beside ([\w-]+)", str(result["notes"]))
    return found and f"python3Packages.{found[1]}"


class RealSet(PrivateStore):
    def __init__(self, root):
        super().__init__(root)
        described = json.loads((self.pkgs / "packages.json").read_text())
        self.site = described["sitePackages"]
        self.names = [name for name, p in described["packages"].items() if p["isPython"]]
        self._closures = {}

    def built(self, arguments):
        """Build a world. Returns its Python, and each package's output by its attribute."""
        targets = [f"python3Packages.{name}" for name in self.names]
        python, *outputs = self.build("python3", *targets, arguments=arguments)
        return python, dict(zip(targets, outputs, strict=True))

    def modules_of(self, package, namespace=()):
        for entry in sorted(package.joinpath(self.site, *namespace).glob("[!_]*")):
            name = entry.name.partition(".")[0]
            is_package = entry.is_dir() and any(entry.glob("__init__.*"))
            if name.isidentifier() and (is_package or entry.suffix in (".py", ".so")):
                yield ".".join((*namespace, name))
            elif entry.name.isidentifier() and entry.is_dir():
                yield from self.modules_of(package, (*namespace, name))

    def all_modules_of(self, package):
        """List its public modules at every depth, each after its package."""
        pending = list(self.modules_of(package))
        for module in pending:
            folder = package.joinpath(self.site, *module.split("."))
            for entry in sorted(folder.glob("[!_]*")):
                name = entry.name.partition(".")[0]
                is_module = entry.suffix in (".py", ".so") or any(entry.glob("__init__.*"))
                if is_module and name.isidentifier() and not NOT_PUBLIC.fullmatch(name):
                    pending.append(f"{module}.{name}")
        return sorted(pending)

    def import_all(self, python, packages, hosts):
        """Import all of each package's modules in one process, whatever fails."""

        def attempt(package):
            code = IMPORT_ALL.format(modules=" ".join(self.all_modules_of(package)))
            return self.error_of(python, hosts.get(package, package), code)

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(attempt, packages))

    def closure_of(self, package):
        if package not in self._closures:
            self._closures[package] = self.run("nix-store", "-qR", package).stdout.split()
        return self._closures[package]

    def error_of(self, python, package, code):
        """Run code with only the store mounted. Returns the end of its error, if it fails."""
        store = self.root / "store"
        variables = {
            "HOME": "/tmp",
            "USER": "nobody",
            "PYTHONPATH": ":".join(f"{path}/{self.site}" for path in self.closure_of(package)),
            "SSL_CERT_FILE": "/ca.pem",
        }
        command = [
            *("bwrap", "--tmpfs", "/tmp", "--ro-bind", store, store, "--dev", "/dev"),
            *("--ro-bind", certifi.where(), "/ca.pem", "--proc", "/proc"),
            *("--unshare-net", "--clearenv"),
            *(word for pair in variables.items() for word in ("--setenv", *pair)),
            *(python / "bin/python3", "-c", code),
        ]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        return done.stderr[-3000:] or f"status {done.returncode}" if done.returncode else None

    def import_each(self, python, packages):
        """Import each public top-level module in a process of its own. Returns the errors."""

        def errors(package):
            runs = {
                m: self.error_of(python, package, f"import {m}") for m in self.modules_of(package)
            }
            return {module: error for module, error in runs.items() if error}

        with ThreadPoolExecutor(2) as pool:
            return dict(zip(packages, pool.map(errors, packages), strict=True))
