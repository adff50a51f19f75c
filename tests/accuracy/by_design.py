"""Real wheels in nixpkgs' shapes: plugins, extras and applications that need a set-up."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.support.cli import closurescan_cli

HERE = Path(__file__).parent


def write_set(real, recipe):
    root = real.root / "by-design"
    prefix = real.site.split("/")[1]
    for name, package in recipe.items():
        source = root / "sources" / name
        if not source.exists():
            pip = [sys.executable, "-m", "pip", "install", "-qqq", "--no-deps", "--no-compile"]
            pure = ["--only-binary", ":all:", "--platform", "any"]
            python = ["--python-version", prefix.removeprefix("python")]
            wanted = f"{name}=={package['version']}"
            subprocess.run([*pip, *pure, *python, "--target", source, wanted], check=True)
    builder = json.loads((real.pkgs / "packages.json").read_text())["python"]
    about = {"base": str(real.pkgs), "builder": builder, "site": real.site, "prefix": prefix}
    (root / "packages.json").write_text(json.dumps({**about, "packages": recipe}))
    shutil.copy(HERE / "wheel-set.nix", root / "default.nix")
    shutil.copy(HERE / "install_wheel.py", root / "install.py")
    real.run("nix-build", root, "-A", "python3Packages", "--no-out-link")
    return root


def by_design(real, home):
    recipe = tomllib.loads((HERE / "by-design.toml").read_text())
    homes = {"XDG_CACHE_HOME": f"{home}/cache", "XDG_DATA_HOME": f"{home}/data"}
    arguments = ("sweep", "python3Packages", "-f", write_set(real, recipe), "--json")
    verdicts = closurescan_cli(*arguments, env=real.env | homes).verdicts
    wrong = [name for name in recipe if verdicts[name] not in recipe[name].get("expect", ["ok"])]
    print(f"by design: {len(recipe) - len(wrong)} of {len(recipe)} packages are as expected")
    return [f"WRONG: {name} is {verdicts[name]}" for name in wrong]
