"""Forecasts a clash in the example set, builds it in a private store, scans it, and cures it."""

import shlex
import subprocess
import sys
from pathlib import Path

from closurescan.imports.running.sandbox import why_no_sandbox
from examples.private_store import CUDA, PrivateStore


def closurescan(store: PrivateStore, *arguments: str) -> int:
    print(f"\n$ closurescan {shlex.join(arguments)}", flush=True)
    command = [sys.executable, "-m", "closurescan", *arguments]
    return subprocess.run(command, env=store.env, check=False).returncode


def really_imports(store: PrivateStore, arguments: tuple[str, ...]) -> bool:
    python, *packages = store.build("python3", "python3Packages", arguments=arguments)
    sites = [str(site) for package in packages for site in package.glob("lib/*/site-packages")]
    print("\n$ python -c 'import autodiff'", flush=True)
    command = (
        "env",
        f"PYTHONPATH={':'.join(sites)}",
        python / "bin/python3",
        "-Bc",
        "import autodiff",
    )
    real = store.run(*command, check=False)
    print(
        real.stderr.splitlines()[-1].replace(f"{store.root}/store/", "")
        if real.returncode
        else "(it works)"
    )
    return real.returncode == 0


def main() -> int:
    store = PrivateStore(Path(sys.argv[1]).resolve())
    store.install_example_set()
    print("Before anything is built, the derivations show the clash coming.")
    forecast = closurescan(store, "forecast", "python3Packages.autodiff", *CUDA)

    print(f"\nBuilding the example set in {store.root} ...", flush=True)
    fails = not really_imports(store, CUDA)

    targets = [f"python3Packages.{name}" for name in ("autodiff", "vision", "tensors")]
    scan = closurescan(store, *targets, *CUDA)
    overlay = store.root / "fix.nix"
    proof = [] if why_no_sandbox() else ["--build"]  # That proof runs the import.
    fix = closurescan(store, "fix", targets[0], *CUDA, *proof, "-o", str(overlay))
    print(f"\n{overlay.read_text()}", end="")
    works = really_imports(store, (*CUDA, "--arg", "overlays", f"[ (import {overlay}) ]"))

    settings = {name: value for name, value in store.env.items() if name.startswith("NIX_")}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
    (store.root / "env").write_text(f'{exports}PATH={shlex.quote(sys.prefix)}/bin:"$PATH"\n')
    print(f"\nTo go on with this store in a shell of its own:  . {store.root}/env")
    return 0 if fails and works and (forecast, scan, fix) == (1, 1, 0) else 1


if __name__ == "__main__":
    sys.exit(main())
