"""The builder of wheel-set.nix. It gives each script its path, as wrapPythonPrograms does."""

import os
import shutil
from pathlib import Path

env = os.environ
out, site = Path(env["out"]), Path(env["out"], env["site"])
shutil.copytree(
    env["src"], site, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("bin")
)
(out / "nix-support").mkdir()
(out / "nix-support/propagated-build-inputs").write_text(env["propagatedBuildInputs"] + " ")
found = [str(out)]
for path in found:
    listing = Path(path, "nix-support/propagated-build-inputs")
    found += [p for p in listing.read_text().split() if p not in found] if listing.exists() else []
sites = [f"{path}/{env['site']}" for path in found if path != env["python3"]]
for script in Path(env["src"]).glob("bin/*"):
    (out / "bin").mkdir(exist_ok=True)
    (out / "bin" / script.name).write_text(
        f"#!{env['python3']}/bin/python3\n"
        f"import sys;import site;import functools;sys.argv[0] = '{out}/bin/{script.name}';"
        f"functools.reduce(lambda k, p: site.addsitedir(p, k), {sites!r}, site._init_pathinfo());\n"
        + script.read_text().partition("\n")[2]
    )
    (out / "bin" / script.name).chmod(0o755)
