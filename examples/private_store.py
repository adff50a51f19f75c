"""A Nix store in a folder of its own: it needs no root, and never calls out."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLE_SET = Path(__file__).parent / "set"
CUDA = ("--arg", "config", "{ cudaSupport = true; }")


class PrivateStore:
    def __init__(self, root: Path, nix_folder: Path | None = None) -> None:
        self.root = root = root.resolve()
        self.pkgs = root / "pkgs"
        (root / "conf").mkdir(parents=True, exist_ok=True)
        (root / "conf/registry.json").write_text('{"version": 2, "flakes": []}')
        (root / "conf/nix.conf").write_text(
            "substituters =\nbuild-users-group =\nsandbox = false\nmax-jobs = auto\n"
            f"experimental-features = nix-command flakes\nflake-registry = {root}/conf/registry.json\n"
        )
        inherited = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith(("NIX_", "LD_", "XDG_", "PYTHON"))
        }
        self.env = inherited | {
            "PATH": os.pathsep.join(map(str, filter(None, (nix_folder, os.environ["PATH"])))),
            "HOME": str(root / "home"),
            # The store is ours to write to, and a path with bytecode added fails its hash.
            "PYTHONDONTWRITEBYTECODE": "1",
            "NIX_STORE_DIR": str(root / "store"),
            "NIX_STATE_DIR": str(root / "state"),
            "NIX_LOG_DIR": str(root / "log"),
            "NIX_CONF_DIR": str(root / "conf"),
            "NIX_PATH": f"nixpkgs={self.pkgs}",
        }

    def install_example_set(self) -> None:
        shutil.copytree(EXAMPLE_SET, self.pkgs, dirs_exist_ok=True)
        tools = (shutil.which(tool) for tool in ("gcc", "ld", "patchelf", "ldd", "bash"))
        host = {
            "python": os.path.realpath(sys.executable),
            "version": "{}.{}".format(*sys.version_info),
            "glibc": (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[-1],
            "path": os.pathsep.join(dict.fromkeys(os.path.dirname(t) for t in tools if t)),
        }
        (self.pkgs / "host.json").write_text(json.dumps(host))

    def run(self, *command: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        argv = list(map(str, command))
        done = subprocess.run(argv, env=self.env, text=True, capture_output=True, check=False)
        if check and done.returncode:
            raise RuntimeError(f"{' '.join(argv)}\n{done.stderr}")
        return done

    def build(self, *attributes: str, arguments: tuple[str, ...] = ()) -> list[Path]:
        selection = [word for attribute in attributes for word in ("-A", attribute)]
        built = self.run("nix-build", self.pkgs, "--no-out-link", *arguments, *selection)
        return list(map(Path, built.stdout.split()))
