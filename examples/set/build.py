"""The builder of every example package. It uses this machine's compiler, and links as Nix does."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ATTRS_FILE = Path(".attrs.json")
attrs = json.loads(ATTRS_FILE.read_text()) if ATTRS_FILE.exists() else dict(os.environ)
outputs = attrs["outputs"] if ATTRS_FILE.exists() else attrs
plan = json.loads(attrs["plan"])
os.environ["PATH"] = plan["path"]
GLIBC_FILES = re.compile(r"ld-linux|lib(c|m|dl|rt|util|pthread)\.so")
# A small Python is quick to copy, to hash and to put into a cache.
LEFT_OUT_OF_PYTHON = (
    *("__pycache__", "*-packages", "sitecustomize.py", "lib-dynload", "config-*", "test", "tests"),
    *("idlelib", "tkinter", "turtle*", "ensurepip", "distutils", "lib2to3", "pydoc_data"),
    *("cp[0-35-9]*.py", "iso8859_*.py", "mac_*.py"),
)


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, **options)


def libraries_of(file):
    listing = run("ldd", file, stdout=subprocess.PIPE).stdout
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", listing)]


def copy_glibc(out):
    found = {file.name: file for file in libraries_of(shutil.which("sh"))}
    (out / "lib").mkdir(parents=True)
    shutil.copy(next(file for name, file in found.items() if "ld-linux" in name), out / "lib")
    for name in ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libutil.so.1"):
        shutil.copy(found["libc.so.6"].parent / name, out / "lib")


def adopt(file, destination, out):
    """Copy one of this machine's ELF files, and what it needs, so that it runs from the store."""
    glibc = Path(plan["glibc"], "lib")
    copies = {file: destination}
    copies |= {f: out / "lib" / f.name for f in libraries_of(file) if not GLIBC_FILES.match(f.name)}
    for source, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
        copy.chmod(0o755)
        run("strip", copy)
        run("patchelf", "--set-rpath", f"{out}/lib:{glibc}", copy)
    if destination.parent.name == "bin":
        run("patchelf", "--set-interpreter", next(glibc.glob("ld-linux*")), destination)


def copy_python(out):
    name = "python{}.{}".format(*sys.version_info)
    stdlib = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(stdlib, out / "lib" / name, ignore=shutil.ignore_patterns(*LEFT_OUT_OF_PYTHON))
    (out / "lib" / name / "lib-dynload").mkdir()
    for module in ("_ctypes", "_struct", "math"):
        for file in stdlib.glob(f"lib-dynload/{module}.*.so"):
            adopt(file, out / "lib" / name / "lib-dynload" / file.name, out)
    adopt(Path("/proc/self/exe").resolve(), out / "bin" / name, out)
    (out / "bin/python3").symlink_to(name)


def compile_c(file, source, flags, versions=None):
    glibc = Path(plan["glibc"], "lib")
    if "-shared" not in flags:
        flags = [*flags, f"-Wl,--dynamic-linker={next(glibc.glob('ld-linux*'))}"]
    if versions:
        Path("versions.map").write_text(versions)
        flags = [*flags, "-Wl,--version-script=versions.map"]
    linking = [
        "-Wl,--no-as-needed,--allow-shlib-undefined,--enable-new-dtags",
        *flags,
        f"-Wl,-rpath,{glibc}",
    ]
    run("gcc", "-fPIC", "-w", "-o", file, "-xc", "-", "-xnone", *linking, input=source)


def make(file, recipe):
    file.parent.mkdir(parents=True, exist_ok=True)
    if "symlink" in recipe:
        file.symlink_to(recipe["symlink"])
    elif "source" in recipe:
        compile_c(file, recipe["source"], recipe["flags"], recipe.get("versions"))
    else:
        file.write_text(recipe["text"])
        file.chmod(0o755 if recipe["text"].startswith("#!") else 0o644)
    if "interpreter" in recipe:
        run("patchelf", "--set-interpreter", recipe["interpreter"], file)
    if "cutAt" in recipe:
        os.truncate(file, recipe["cutAt"])


out = Path(outputs["out"])
match plan["fromHost"]:
    case "glibc":
        copy_glibc(out)
    case "python":
        copy_python(out)
    case str(program):
        adopt(Path(shutil.which(program)).resolve(), out / "bin" / program, out)
for output, files in sorted(plan["files"].items(), key=lambda pair: pair[0] != "lib"):
    Path(outputs[output]).mkdir(exist_ok=True)
    for name, recipe in sorted(files.items(), key=lambda pair: not pair[0].startswith("lib/lib")):
        make(Path(outputs[output], name), recipe)
if check := plan["check"]:
    sys.exit(subprocess.run(check["command"], env=check["env"], check=False).returncode)
