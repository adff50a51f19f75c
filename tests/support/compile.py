"""Builds ELF files outside any store."""

import subprocess

OLD_SYMBOL = "_ZSt28__throw_bad_array_new_lengthv"
NEW_SYMBOL = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
MODULE = """
void *PyModule_Create2(void *, int), *PyImport_ImportModule(const char *);
static struct { long base[5]; char *name, *doc; long size; void *rest[5]; } d = {{1}, "NAME", 0, -1};
void *PyInit_NAME(void) { INIT; return PyModule_Create2(&d, 3); }
"""


def cc(out, source, *flags, compiler="gcc"):
    out.parent.mkdir(parents=True, exist_ok=True)
    language = "-xc++" if compiler == "g++" else "-xc"
    command = [compiler, "-w", "-fPIC", "-o", out, language, "-", "-xnone", "-Wl,--no-as-needed"]
    subprocess.run([*command, *flags], input=source, text=True, check=True)
    return out


def library(out, source="", *flags, versions=None, **options):
    if versions:
        out.parent.mkdir(parents=True, exist_ok=True)
        script = out.with_name(f"{out.name}.map")
        script.write_text(versions)
        flags = (*flags, f"-Wl,--version-script={script}")
    return cc(out, source, "-shared", f"-Wl,-soname,{out.name}", *flags, **options)


def extension(out, *flags, code="", init="", name=None):
    name = name or out.name.partition(".")[0]
    return cc(out, code + MODULE.replace("NAME", name).replace("INIT", init), "-shared", *flags)


def defining(*names):
    return "".join(f"int {name}(void) {{ return 0; }}\n" for name in names)


def using(*names):
    return "".join(
        f"int {name}(void); int use_{name}(void) {{ return {name}(); }}\n" for name in names
    )


def linking(file):
    return file, f"-Wl,--enable-new-dtags,-rpath,{file.parent}"
