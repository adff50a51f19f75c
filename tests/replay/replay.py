"""Rebuild a runtime clash in a real Nix store, from real binaries, and observe it.

replay.py build   RECIPE DIR   write the package set DIR/pkgs, and build both of its worlds
replay.py observe RECIPE DIR   run the real imports, and write DIR/observed.json
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
HOST_GLIBC = Path("/lib/x86_64-linux-gnu")
GLIBC_FILES = """ld-linux-x86-64.so.2 libc.so.6 libm.so.6 libmvec.so.1 libdl.so.2
    libpthread.so.0 librt.so.1 libutil.so.1 libresolv.so.2 libanl.so.1""".split()  # noqa: SIM905
REPLACED_BY_GCC_LIB = {"libstdcxx", "libstdcxx-ng", "libgcc", "libgcc-ng"}
WORLDS = {"default": [], "cudaSupport": ["--arg", "config", "{ cudaSupport = true; }"]}
OFFLINE = ["--option", "substituters", "", "--option", "sandbox", "false"]

Recipe = dict[str, Any]


@dataclass
class Package:
    pname: str
    version: str
    source: Path
    files: list[str]
    depends: list[str] = field(default_factory=list)
    is_python: bool = False


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def conda_prefix(prefix: Path, *specs: str) -> list[dict[str, Any]]:
    if not (prefix / "conda-meta").is_dir():
        output("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *specs)
    return [json.loads(p.read_text()) for p in sorted(prefix.glob("conda-meta/*.json"))]


def gather(recipe: Recipe, root: Path) -> dict[str, Package]:
    """Every package of the set, by attribute name."""
    renamed = {"python": "python3", **recipe.get("rename", {})}

    def attr(name: str) -> str:
        return renamed.get(name, name.replace("_", "-").replace(".", "-").strip("-"))

    packages = {}
    for record in conda_prefix(root / "env", *recipe["specs"]):
        if record["name"] in REPLACED_BY_GCC_LIB or not record["files"]:
            continue
        name = attr(record["name"])
        files = [f for f in record["files"] if os.path.lexists(root / "env" / f)]
        is_python = name != "python3" and any("/site-packages/" in f for f in files)
        if is_python:  # their scripts point into the conda prefix
            files = [f for f in files if not f.startswith("bin/")]
        depends = [attr(d.split()[0]) for d in record["depends"]]
        depends = [d for d in depends if d not in recipe.get("in_cycles", ())]
        depends += recipe.get("propagates", {}).get(name, [])
        version = record["version"].split("!")[-1]
        if name in packages:  # renamed onto another package: they share one store path
            files += packages[name].files
        packages[name] = Package(name, version, root / "env", files, depends, is_python)

    for name, key in (("gcc-old-lib", "old"), ("gcc-lib", "current")):
        runtime = recipe["runtimes"][key]
        records = conda_prefix(root / name, "--no-deps", *runtime["specs"])
        files = [f for r in records for f in r["files"] if re.match(r"lib/lib(std|gcc|quad)", f)]
        packages[name] = Package("gcc", f"{runtime['version']}-lib", root / name, files)

    (root / "glibc/lib").mkdir(parents=True, exist_ok=True)
    for name in GLIBC_FILES:
        shutil.copy(HOST_GLIBC / name, root / "glibc/lib")
    version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[-1]
    packages["glibc"] = Package("glibc", version, root / "glibc", [f"lib/{n}" for n in GLIBC_FILES])
    return packages


def needed(path: Path) -> tuple[list[str], bool]:
    """A file's DT_NEEDED entries, and whether it names an interpreter."""
    with path.open("rb") as file:
        header = file.read(20)
    if header[:4] != b"\x7fELF" or header[16] not in (2, 3) or header[18] != 62:
        return [], False
    listing = output("objdump", "-p", path)
    return re.findall(r"NEEDED\s+(\S+)", listing), " INTERP " in listing


def plan_for(attr: str, package: Package, owners: dict[str, str]) -> dict[str, Any]:
    """What install.py copies, links and relinks for one package."""
    own = {Path(f).name: str(Path(f).parent) for f in sorted(package.files, reverse=True)}
    plan: dict[str, Any] = {"files": [], "symlinks": {}, "relink": {}}
    for name in package.files:
        path = package.source / name
        if path.is_symlink():
            target = os.path.relpath(path.resolve(), package.source)
            foreign = target in owners and target not in package.files
            plan["symlinks"][name] = [owners[target], target] if foreign else os.readlink(path)
            continue
        plan["files"].append(name)
        sonames, executable = needed(path)
        if not sonames or attr == "glibc":
            continue
        runpath = []
        for soname in sonames:
            if soname in own:
                runpath.append(("self", own[soname]))
            elif f"lib/{soname}" in owners:
                runpath.append((owners[f"lib/{soname}"], "lib"))
            elif found := next((f for f in owners if f.endswith(f"/{soname}")), None):
                runpath.append((owners[found], str(Path(found).parent)))
        plan["relink"][name] = {"runpath": list(dict.fromkeys(runpath)), "executable": executable}
    return plan


def build(recipe: Recipe, root: Path) -> None:
    packages = gather(recipe, root)
    owners = {f: attr for attr, p in packages.items() for f in p.files}
    python = ".".join(packages["python3"].version.split(".")[:2])
    site_packages = f"lib/python{python}/site-packages"
    pkgs = root / "pkgs"
    (pkgs / "plans").mkdir(parents=True, exist_ok=True)

    described = {}
    for attr, p in packages.items():
        plan = {**plan_for(attr, p, owners), "sitePackages": site_packages}
        (pkgs / f"plans/{attr}.json").write_text(json.dumps(plan))
        links = {place[0] for link in plan["relink"].values() for place in link["runpath"]}
        links |= {target[0] for target in plan["symlinks"].values() if isinstance(target, list)}
        modules = [d for d in dict.fromkeys(p.depends) if d in packages and packages[d].is_python]
        described[attr] = {
            "name": f"{f'python{python}-' if p.is_python else ''}{p.pname}-{p.version}",
            "pname": p.pname,
            "version": p.version,
            "source": str(p.source),
            "isPython": p.is_python,
            "heldBack": attr in recipe["held_back"],
            "links": sorted(links - {"self"}),
            "propagates": [*modules, "python3"] if p.is_python else [],
            "imports": recipe["imports"].get(attr, []),
            "maintainers": [
                {"name": team, "github": team, "matrix": f"@{team}:localhost"}
                for team, attrs in recipe["maintainers"].items()
                if attr in attrs
            ],
        }
    tools = {"python": os.path.realpath(sys.executable), "patchelf": shutil.which("patchelf")}
    description = {**tools, "sitePackages": site_packages, "packages": described}
    (pkgs / "packages.json").write_text(json.dumps(description, indent=1))
    shutil.copyfile(HERE / "package-set.nix", pkgs / "default.nix")
    shutil.copyfile(HERE / "install.py", pkgs / "install.py")

    attrs = [f"python3Packages.{a}" if p.is_python else a for a, p in packages.items()]
    selection = [word for attr in attrs for word in ("-A", attr)]
    for world, args in WORLDS.items():
        link = root / "results" / world / "result"
        link.parent.mkdir(parents=True, exist_ok=True)
        output("nix-build", pkgs, "-j2", "--quiet", "-o", link, *OFFLINE, *args, *selection)


def run_imports(pkgs: Path, world: str, attr: str, modules: list[str]) -> dict[str, Any]:
    """Import with nothing but the store mounted, so that no host library can step in."""
    description = json.loads((pkgs / "packages.json").read_text())
    selection = ["-A", "python3", "-A", f"python3Packages.{attr}"]
    built = output("nix-build", pkgs, "--no-out-link", *OFFLINE, *WORLDS[world], *selection)
    python, package = built.split()
    closure = output("nix-store", "-qR", package).split()
    store = str(Path(package).parent)
    report = "print(*{l.split()[-1] for l in open('/proc/self/maps') if 'libstdc++' in l})"
    done = subprocess.run(
        [
            *("bwrap", "--tmpfs", "/tmp", "--ro-bind", store, store, "--dev", "/dev"),
            *("--proc", "/proc", "--unshare-net", "--clearenv", "--setenv", "HOME", "/tmp"),
            *("--setenv", "PYTHONPATH"),
            ":".join(f"{path}/{description['sitePackages']}" for path in closure),
            f"{python}/bin/python3",
            *("-B", "-c", f"try:\n import {', '.join(modules)}\nfinally:\n {report}"),
        ],
        capture_output=True,
        check=False,
        text=True,
    )
    lines = done.stderr.strip().splitlines()
    loader_lines = [line for line in lines if re.search("not found|cannot open|undefined", line)]
    return {
        "world": world,
        "attr": f"python3Packages.{attr}",
        "imports": modules,
        "ok": done.returncode == 0,
        "error": (loader_lines or lines or [done.stdout])[-1] if done.returncode else None,
        "libstdcxx": done.stdout.strip().rpartition("\n")[2] or None,
    }


def observe(recipe: Recipe, root: Path) -> None:
    runs = [[attr, *modules] for attr, modules in recipe["imports"].items()] + recipe["orders"]
    seen = [run_imports(root / "pkgs", world, run[0], run[1:]) for world in WORLDS for run in runs]
    (root / "observed.json").write_text(json.dumps(seen, indent=1))
    for row in seen:
        print(row["world"], "import", ", ".join(row["imports"]), "->", row["error"] or "ok")


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in ("build", "observe"):
        sys.exit(__doc__)
    action = build if sys.argv[1] == "build" else observe
    action(tomllib.loads(Path(sys.argv[2]).read_text()), Path(sys.argv[3]).resolve())
