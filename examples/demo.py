"""Forecasts a clash in the example set, builds it in a private store, and scans for it."""

import shlex
import subprocess
import sys
from pathlib import Path

from examples.private_store import CUDA, PrivateStore


def closurescan(store: PrivateStore, *arguments: str) -> int:
    print(f"\n$ closurescan {shlex.join(arguments)}", flush=True)
    command = [sys.executable, "-m", "closurescan", *arguments]
    return subprocess.run(command, env=store.env, check=False).returncode


def main() -> int:
    store = PrivateStore(Path(sys.argv[1]).resolve())
    store.install_example_set()
    print("Before anything is built, the derivations show the clash coming.")
    forecast = closurescan(store, "forecast", "python3Packages.autodiff", *CUDA)

    print(f"\nBuilding the example set in {store.root} ...", flush=True)
    python, *packages = store.build("python3", "python3Packages", arguments=CUDA)

    sites = [str(site) for package in packages for site in package.glob("lib/*/site-packages")]
    print("\n$ python -c 'import autodiff'", flush=True)
    real = store.run(
        *("env", f"PYTHONPATH={':'.join(sites)}", python / "bin/python3", "-Bc", "import autodiff"),
        check=False,
    )
    print(real.stderr.splitlines()[-1].replace(f"{store.root}/store/", ""))

    targets = [f"python3Packages.{name}" for name in ("autodiff", "vision", "tensors")]
    scan = closurescan(store, *targets, *CUDA)
    settings = {name: value for name, value in store.env.items() if name.startswith("NIX_")}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
    (store.root / "env").write_text(f'{exports}PATH={shlex.quote(sys.prefix)}/bin:"$PATH"\n')
    print(f"\nTo go on with this store in a shell of its own:  . {store.root}/env")
    return 0 if real.returncode and forecast == scan == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
