"""A private store with the test set in it."""

import os
import shutil
import subprocess
from pathlib import Path

from examples.private_store import PrivateStore
from tests.support.cli import REPOSITORY, closurescan_cli

NIX_VERSIONS = ("system", "trixie", "sid")  # on Debian 12: 2.8, 2.26, and 2.34 or later
UNPACKED = REPOSITORY / ".work/nix-versions"


def nix_folder(version):
    if version == "system":
        return None
    marker = UNPACKED / f"root-{version}/.version"
    assert marker.exists(), "run `make test`, which unpacks the other versions of Nix"
    return UNPACKED / f"bin/nix-{marker.read_text().strip()}"


class World(PrivateStore):
    @classmethod
    def with_test_set(cls, root, version="system"):
        world = cls(root, nix_folder(version))
        world.install_example_set()
        (world.pkgs / "default.nix").rename(world.pkgs / "example.nix")
        shutil.copytree(REPOSITORY / "tests/sets", world.pkgs, dirs_exist_ok=True)
        for name, settings in (("plain", "{ }"), ("cuda", "{ cudaSupport = true; }")):
            (root / name).mkdir()
            (root / name / "default.nix").write_text(settings)
        flake = world.pkgs / "flake.nix"
        flake.write_text(flake.read_text().replace("@settings@", str(root / "plain")))
        return world

    def environment(self, **changes):
        homes = {k: v for k, v in os.environ.items() if k in ("XDG_CACHE_HOME", "XDG_DATA_HOME")}
        return self.env | homes | changes

    def cli(self, *arguments, env=None, **options):
        return closurescan_cli(*arguments, env=self.environment(**env or {}), **options)

    def scan(self, attribute, *flags, arguments=()):
        """Build it, then scan it."""
        self.build(attribute, arguments=arguments)
        return self.cli(attribute, "--json", *arguments, *flags)

    def path(self, attribute, arguments=()):
        return self.build(attribute, arguments=arguments)[0]

    def drv(self, attribute, arguments=()):
        done = self.run("nix-instantiate", self.pkgs, "-A", attribute, *arguments)
        return done.stdout.strip().partition("!")[0]

    def copy_to_cache(self, folder, paths, compression="zstd", *, signed=True, listing=True):
        """With real `nix copy`. Returns the flags that make a scan trust it."""
        secret = self.root / "secret-key"
        if not secret.exists():
            self.run(
                "nix-store", "--generate-binary-cache-key", "test-1", secret, self.root / "key"
            )
        settings = f"compression={compression}&compression-level=1&write-nar-listing={int(listing)}"
        self.run(
            "nix",
            "copy",
            "--to",
            f"file://{folder}?{settings}" + f"&secret-key={secret}" * signed,
            *paths,
        )
        return "--option", "trusted-public-keys", (self.root / "key").read_text()

    @property
    def with_empty_store(self):
        """A prefix under which a command sees no store path, nor any record of one."""
        hidden = (word for name in ("store", "state") for word in ("--tmpfs", self.root / name))
        return ("bwrap", "--dev-bind", "/", "/", "--die-with-parent", *hidden)

    def really(self, *command, env=None, binds=()):
        """Run with only the store mounted, so that no library of this machine can step in."""
        store = self.root / "store"
        settings = [word for pair in (env or {}).items() for word in ("--setenv", *pair)]
        sandbox = ["bwrap", "--ro-bind", store, store, *binds, "--dev", "/dev", "--clearenv"]
        argv = list(map(str, [*sandbox, *settings, *command]))
        return subprocess.run(argv, text=True, capture_output=True, check=False)

    def really_import(self, attribute, modules, arguments=()):
        self.build(attribute, arguments=arguments)
        drv = self.drv(attribute, arguments)
        closure = self.run("nix-store", "-qR", "--include-outputs", drv).stdout.split()
        sites = [str(site) for path in closure for site in Path(path).glob("lib/*/site-packages")]
        python = self.path("python3") / "bin/python3"
        code = f"import {', '.join(modules)}"
        env = {"PYTHONPATH": ":".join(sites)}
        return self.really(python, "-Bc", code, env=env, binds=("--proc", "/proc"))


def loader_message(finding):
    """What glibc prints for a missing version."""
    return (
        f"{finding['provider']}: version `{finding['version']}' not found"
        f" (required by {finding['required_by']})"
    )
