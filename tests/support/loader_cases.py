"""A sample of the loader's rules. Usage: python -m tests.support.loader_cases OUTPUT (a new folder)."""

import sys

from tests.support.loader_harness import (
    BAD_FILE,
    BIND_NOW,
    CRASH,
    CXX,
    DEP,
    E_MACHINE,
    EM_AARCH64,
    GLOBAL,
    LAZY,
    LIBRARY,
    NOW,
    OK,
    SYMBOL,
    VERSION,
    Box,
    Dlopen,
    Run,
    case,
    drop_section_headers,
    loader_setting,
    main,
    poke,
    rpath,
    runpath,
    search_path,
    tool,
    turn_soname_into_rpath,
    with_paths,
)

# ---------------------------------------------------------------- scenarios: who wins a name


@case("fine", OK, "RUNPATH leads to a runtime that has the needed version.")
@case("too-old", VERSION, "Version needs are checked at load, even for lazy uncalled symbols.")
@case("absent", LIBRARY, "A DT_NEEDED name found on no search path is fatal, even if unused.")
def baseline(b: Box) -> Run:
    if b.variant == "absent":
        return Run(b.program(b.lib(None, name=DEP)))
    return Run(b.new_program(runpath(b.new() if b.variant == "fine" else b.old())))


@case("old-first", VERSION, "The first dlopen to load a soname fixes it for later dlopens.")
@case("new-first", OK, "The same two extensions work in the opposite order.")
def dlopen_order(b: Box) -> Run:
    exts = [b.user("exta", b.old(), "rt_old"), b.user("extb", b.new(), "rt_new")]
    return b.imports(*(exts if b.variant == "old-first" else exts[::-1]))


@case("old-first", VERSION, "At equal depth the earlier DT_NEEDED branch picks the runtime.")
@case("new-first", OK, "Swapping the two DT_NEEDED entries repairs the diamond.")
def diamond(b: Box) -> Run:
    left = b.lib("left", *with_paths(b.old()), uses="rt_old")
    right = b.lib("right", *with_paths(b.new()), uses="rt_new")
    sides = [left, right] if b.variant == "old-first" else [right, left]
    return Run(b.program(*with_paths(*sides)))


@case("after", OK, "A name that is already loaded needs no search path, even if RTLD_LOCAL.")
@case("before", LIBRARY, "The pathless extension fails if it is imported first.")
def already_loaded(b: Box) -> Run:
    dep = b.lib("dep")
    exts = [b.ext("exta", *with_paths(dep)), b.ext("extb", dep)]
    return b.imports(*(exts if b.variant == "after" else exts[::-1]))


@case("mismatch", OK, "A file is found by file name; its DT_SONAME need not agree.")
@case("soname-only", LIBRARY, "The right DT_SONAME in a file with another name is not found.")
@case("shadows", VERSION, "Once loaded, a file also answers to its DT_SONAME.")
def file_name_vs_soname(b: Box) -> Run:
    if b.variant == "shadows":
        renamed = b.old().rename(b.path("gcc-old/lib/libcs_renamed.so"))
        return b.imports(renamed, b.user("ext", b.new(), "rt_new"))
    other = "libcs_other.so"
    name, soname = (DEP, other) if b.variant == "mismatch" else (other, DEP)
    return Run(b.program(b.lib(None, name=DEP), runpath(b.lib("dep", name=name, soname=soname))))


@case("hard-link", OK, "A second name for a loaded inode reuses the already relocated object.")
@case("copy", SYMBOL, "An identical copy is a new object, relocated in the new caller's scope.")
def same_inode(b: Box) -> Run:
    dep = b.lib("dep", uses="callback")
    twin = b.path("twin/lib/libcs_twin.so")
    if b.variant == "hard-link":
        twin.hardlink_to(dep)
    else:
        twin.write_bytes(dep.read_bytes())
    first = b.ext("exta", *with_paths(dep), defines="callback")
    return b.imports(first, b.ext("extb", b.lib(None, name=twin.name), runpath(twin)))


@case("absolute", OK, "An absolute DT_NEEDED is opened directly.")
@case("no-fallback", LIBRARY, "A DT_NEEDED with a slash is never looked up on a search path.")
@case("relative", OK, "A relative DT_NEEDED with a slash starts from the working directory.")
@case("origin", OK, "$ORIGIN is expanded inside DT_NEEDED.")
def needed_with_slash(b: Box) -> Run:
    dep = b.lib("dep")
    needed = {
        "absolute": str(dep),
        "no-fallback": f"{b.root}/gone/lib/{DEP}",
        "relative": f"dep/lib/{DEP}",
        "origin": f"$ORIGIN/../../dep/lib/{DEP}",
    }[b.variant]
    fallback = [runpath(dep)] if b.variant == "no-fallback" else []
    return Run(b.program(b.lib(None, name=DEP, soname=needed), *fallback))


@case("complete", OK, "A DT_NEEDED cycle loads each member once.")
@case("broken", SYMBOL, "Symbols are still checked around a cycle.")
def cycle(b: Box) -> Run:
    back = [b.lib(None, name="libcs_a.so"), runpath(f"{b.root}/a/lib")]
    second = b.lib("b", *back, defines="in_b", uses="in_a")
    defines = "in_a" if b.variant == "complete" else ""
    return b.imports(b.lib("a", *with_paths(second), defines=defines, uses="in_b"))


# ---------------------------------------------------------------- scenarios: search paths


@case("rpath", OK, "A program's DT_RPATH also serves its dependencies' dependencies.")
@case("runpath", LIBRARY, "DT_RUNPATH serves only the object that carries it.")
def inheritance(b: Box) -> Run:
    dep, tag = b.lib("dep"), rpath if b.variant == "rpath" else runpath
    mid = b.lib("mid", dep)
    return Run(b.program(mid, tag(mid, dep)))


@case("same-object", LIBRARY, "An object with both tags has its DT_RPATH ignored.")
@case("child", LIBRARY, "A requester with any DT_RUNPATH ignores all inherited DT_RPATH.")
@case("grandchild", OK, "A DT_RUNPATH midway does not stop DT_RPATH reaching objects below it.")
def runpath_disables_rpath(b: Box) -> Run:
    dep, useless = b.lib("dep"), runpath(f"{b.root}/empty/lib")
    if b.variant == "same-object":
        program = b.program(dep, useless, f"-Wl,-soname,{dep.parent}")
        turn_soname_into_rpath(program)
        return Run(program)
    if b.variant == "child":
        mid = b.lib("mid", dep, useless)
    else:
        mid = b.lib("mid", *with_paths(b.lib("low", dep)))
    return Run(b.program(mid, rpath(mid, dep)))


@case("rpath-old", VERSION, "DT_RPATH is searched before LD_LIBRARY_PATH, which cannot rescue it.")
@case("rpath-new", OK, "DT_RPATH shields a program from a bad LD_LIBRARY_PATH.")
@case("runpath-old", OK, "LD_LIBRARY_PATH is searched before DT_RUNPATH and can rescue it.")
@case("runpath-new", VERSION, "A bad LD_LIBRARY_PATH breaks a correct DT_RUNPATH.")
def precedence(b: Box) -> Run:
    old, new = b.old(), b.new()
    own, outside = (old, new) if b.variant.endswith("old") else (new, old)
    tag = rpath if b.variant.startswith("rpath") else runpath
    return Run(b.new_program(tag(own)), env={"LD_LIBRARY_PATH": search_path(outside)})


@case("new", OK, "LD_PRELOAD claims the soname before any DT_RPATH search.")
@case("old", VERSION, "LD_PRELOAD of an old runtime breaks a correct program.")
@case("absent", OK, "A missing LD_PRELOAD file prints an error and is ignored.")
@case("symbol", OK, "Preloaded symbols are global and satisfy an underlinked extension.")
def preload(b: Box) -> Run:
    if b.variant == "absent":
        return Run(b.program(), env={"LD_PRELOAD": f"{b.root}/gone/lib/{DEP}"})
    if b.variant == "symbol":
        env = {"LD_PRELOAD": str(b.lib("dep", defines="helper"))}
        return Run(b.program(), [Dlopen(b.ext("ext", uses="helper"))], env)
    old, new = b.old(), b.new()
    preloaded, own = (new, old) if b.variant == "new" else (old, new)
    return Run(b.new_program(rpath(own)), env={"LD_PRELOAD": str(preloaded)})


@case("runpath", OK, "dlopen of a bare name searches the caller's DT_RUNPATH.")
@case("no-path", LIBRARY, "dlopen of a bare name fails when no search path covers it.")
def dlopen_bare_name(b: Box) -> Run:
    dep = b.lib("dep")
    return Run(b.program(runpath(dep)) if b.variant == "runpath" else b.program(), [Dlopen(DEP)])


@case("plain", OK, "$ORIGIN is the directory of the object carrying the path.")
@case("braces", OK, "${ORIGIN} means the same as $ORIGIN.")
@case("in-env", OK, "$ORIGIN in LD_LIBRARY_PATH is the program's directory, even for dlopens.")
def origin(b: Box) -> Run:
    dep = b.lib("dep")
    if b.variant == "in-env":
        b.path("site/ext/lib/ext.so")
        ext = b.ext("ext", dep).rename(b.root / "site/ext/lib/ext.so")
        return Run(b.program(), [Dlopen(ext)], {"LD_LIBRARY_PATH": "$ORIGIN/../../dep/lib"})
    token = "$ORIGIN" if b.variant == "plain" else "${ORIGIN}"
    return Run(b.program(dep, runpath(f"{token}/../../dep/lib")))


@case("beside-link", OK, "A symlinked library's $ORIGIN is the link's directory.")
@case("beside-target", LIBRARY, "A symlinked library's $ORIGIN is not its target's directory.")
def origin_symlinked_library(b: Box) -> Run:
    dep = b.lib("profile" if b.variant == "beside-link" else "mid", name=DEP)
    link = b.symlink("profile/lib/libcs_mid.so", b.lib("mid", dep, runpath("$ORIGIN")))
    return Run(b.program(*with_paths(link)))


@case("beside-link", LIBRARY, "A symlinked program's $ORIGIN is not the link's directory.")
@case("beside-target", OK, "A symlinked program's $ORIGIN is its target's directory.")
def origin_symlinked_program(b: Box) -> Run:
    dep = b.lib("profile" if b.variant == "beside-link" else "app", name=DEP)
    return Run(b.symlink("profile/bin/app", b.program(dep, runpath("${ORIGIN}/../lib"))))


@case("lib", OK, "$LIB expands to a string compiled into this particular loader.")
@case("platform", OK, "$PLATFORM expands to the loader's name for this CPU.")
def path_tokens(b: Box) -> Run:
    value = loader_setting("dl_dst_lib" if b.variant == "lib" else "dl_platform")
    dep = b.lib("dep").rename(b.path(f"dep/opt/{value}/{DEP}"))
    return Run(b.program(dep, runpath(f"{b.root}/dep/opt/${b.variant.upper()}")))


@case("cwd-has-it", OK, "An empty RUNPATH element means the working directory.")
@case("cwd-lacks-it", LIBRARY, "The same program fails when started from elsewhere.")
@case("whole-string", LIBRARY, "A wholly empty RUNPATH does not mean the working directory.")
@case("in-env", OK, "A trailing colon in LD_LIBRARY_PATH also adds the working directory.")
def empty_element(b: Box) -> Run:
    dep, trailing = b.lib("dep"), f"{b.root}/empty/lib:"
    if b.variant == "in-env":
        return Run(b.program(dep), env={"LD_LIBRARY_PATH": trailing}, cwd=dep.parent)
    program = b.program(dep, runpath("" if b.variant == "whole-string" else trailing))
    return Run(program, cwd=None if b.variant == "cwd-lacks-it" else dep.parent)


@case("blocks", LIBRARY, "DF_1_NODEFLIB hides the default directories and their cache entries.")
@case("loaded", OK, "DF_1_NODEFLIB does not hide a library that is already loaded.")
@case("not-inherited", OK, "DF_1_NODEFLIB does not pass down to dependencies.")
def nodeflib(b: Box) -> Run:
    libm = b.lib(None, name="libm.so.6")
    needs = with_paths(b.lib("mid", libm)) if b.variant == "not-inherited" else [libm]
    ext = b.ext("ext", *needs, "-Wl,-z,nodefaultlib")
    return Run(b.program(libm) if b.variant == "loaded" else b.program(), [Dlopen(ext)])


@case("shadows", VERSION, "glibc-hwcaps/x86-64-v2 is searched before the directory itself.")
@case("only-there", OK, "A library present only under glibc-hwcaps is found.")
@case("legacy-tls", VERSION, "This loader (glibc 2.36) still searches the legacy tls/ first.")
def hwcaps(b: Box) -> Run:
    subdir = "tls" if b.variant == "legacy-tls" else "glibc-hwcaps/x86-64-v2"
    if b.variant == "only-there":
        program = b.program(*with_paths(b.lib("dep")))
        b.path(f"dep/lib/{DEP}").rename(b.path(f"dep/lib/{subdir}/{DEP}"))
        return Run(program)
    b.old(pkg="gcc").rename(b.path(f"gcc/lib/{subdir}/{CXX}"))
    return Run(b.new_program(runpath(b.new(pkg="gcc"))))


# ---------------------------------------------------------------- scenarios: odd files


@case("class-skipped", OK, "A 32-bit file in the search path is skipped.")
@case("class-only", LIBRARY, "With only a 32-bit candidate the error is 'wrong ELF class'.")
@case("machine-skipped", OK, "A file for another machine is skipped.")
@case("machine-only", LIBRARY, "With only a foreign candidate the error is 'No such file'.")
def foreign_file(b: Box) -> Run:
    if b.variant.startswith("class"):
        foreign = b.lib("foreign", "-m32", name=DEP)
    else:
        foreign = b.lib("foreign", name=DEP)
        poke(foreign, E_MACHINE, "<H", EM_AARCH64)
    dep = b.lib("dep" if b.variant.endswith("skipped") else None, name=DEP)
    return Run(b.program(dep, runpath(foreign, f"{b.root}/dep/lib")))


@case("linker-script", BAD_FILE, "A linker script is fatal although a good file comes later.")
@case("cut-in-header", BAD_FILE, "A file shorter than an ELF header is fatal, not skipped.")
@case("cut-in-body", CRASH, "A file cut after its headers is mapped and kills the process.")
@case("directory", BAD_FILE, "A directory with the library's name is fatal, not skipped.")
def junk_in_path(b: Box) -> Run:
    dep, junk = b.lib("dep"), b.path(f"junk/lib/{DEP}")
    if b.variant == "directory":
        junk.mkdir()
    elif b.variant == "linker-script":
        junk.write_text(f"/* GNU ld script */\nOUTPUT_FORMAT(elf64-x86-64)\nGROUP ( {dep} )\n")
    else:
        junk.write_bytes(dep.read_bytes()[: 32 if b.variant == "cut-in-header" else 2048])
    return Run(b.program(dep, runpath(junk, dep)))


@case("fine", OK, "Section headers are not needed for loading.")
@case("too-old", VERSION, "Version needs are enforced without section headers.")
def no_section_headers(b: Box) -> Run:
    runtime = b.new() if b.variant == "fine" else b.old()
    program = b.new_program(runpath(runtime), BIND_NOW)
    drop_section_headers(runtime)
    drop_section_headers(program)
    return Run(program)


@case("pie", BAD_FILE, "dlopen refuses a position-independent executable.")
@case("fixed", BAD_FILE, "dlopen refuses an ET_EXEC executable.")
@case("nodlopen", BAD_FILE, "dlopen refuses a library marked DF_1_NOOPEN.")
def not_openable(b: Box) -> Run:
    if b.variant == "nodlopen":
        return b.imports(b.ext("ext", "-Wl,-z,nodlopen"))
    return b.imports(b.program("-pie" if b.variant == "pie" else "-no-pie", pkg="other"))


@case("set-rpath", LIBRARY, "patchelf --set-rpath turns RPATH into RUNPATH and ends inheritance.")
@case("force-rpath", OK, "patchelf --force-rpath keeps inheritance.")
def patchelf_paths(b: Box) -> Run:
    dep = b.lib("dep")
    mid = b.lib("mid", dep)
    program = b.program(mid, rpath(mid, dep))
    force = ["--force-rpath"] if b.variant == "force-rpath" else []
    tool("patchelf", *force, "--set-rpath", search_path(mid, dep, f"{b.root}/spare/lib"), program)
    return Run(program)


@case("present", OK, "A DT_FILTER target is loaded and supplies symbols.")
@case("absent", LIBRARY, "A missing DT_FILTER target is fatal.")
@case("auxiliary-absent", OK, "A missing DT_AUXILIARY target is ignored.")
def filters(b: Box) -> Run:
    flag = "--auxiliary" if b.variant == "auxiliary-absent" else "--filter"
    front = b.lib("front", f"-Wl,{flag}={DEP}", runpath(f"{b.root}/dep/lib"))
    if b.variant != "present":
        return b.imports(b.ext("ext", *with_paths(front)))
    b.lib("dep", defines="helper")
    return b.imports(b.ext("ext", *with_paths(front), uses="helper"))


# ---------------------------------------------------------------- scenarios: versions


@case("has-versym", OK, "A provider that defines no versions only draws a warning.")
@case("no-versym", CRASH, "Binding to the named provider asserts if it has no DT_VERSYM either.")
def unversioned_provider(b: Box) -> Run:
    if b.variant == "has-versym":  # Importing from libc gives it DT_VERSYM but no DT_VERDEF.
        plain = b.lib("plain", "-lc", name=CXX, defines="rt_new", uses="getpid")
    else:
        plain = b.lib("plain", name=CXX, defines="rt_new")
    return Run(b.new_program(runpath(plain), BIND_NOW))


@case("higher-only", VERSION, "Versions are names, not numbers: 3.4.31 does not imply 3.4.30.")
@case("symbol-gone", SYMBOL, "The version can be present while the symbol is not.")
@case("other-version", SYMBOL, "The symbol under a different version does not match.")
@case("symbol-unversioned", OK, "An unversioned definition satisfies a versioned reference.")
def version_match(b: Box) -> Run:
    defines, versions = {
        "higher-only": ("rt_new", "GLIBCXX_3.4.31 { rt_new; };"),
        "symbol-gone": ("other", "GLIBCXX_3.4.30 { other; };"),
        "other-version": ("other rt_new", "GLIBCXX_3.4.30 { other; }; GLIBCXX_3.4.31 { rt_new; };"),
        "symbol-unversioned": ("other rt_new", "GLIBCXX_3.4.30 { other; };"),
    }[b.variant]
    runtime = b.lib("gcc", name=CXX, defines=defines, versions=versions)
    return Run(b.new_program(runpath(runtime), BIND_NOW))


@case("versioned-ref", OK, "A reference naming a hidden (single @) version binds to it.")
@case("plain-ref", SYMBOL, "An unversioned reference cannot see a hidden later version.")
@case("plain-ref-first", OK, "An unversioned reference does bind to a hidden FIRST version.")
@case("plain-ref-default", OK, "An unversioned reference binds to a default (@@) version.")
def hidden_version(b: Box) -> Run:
    suffix = {"plain-ref-first": "@CS_1", "plain-ref-default": "@@CS_2"}.get(b.variant, "@CS_2")
    code = f'__asm__(".symver impl, helper{suffix}");\n'
    dep = b.lib("dep", defines="impl", code=code, versions="CS_1 { }; CS_2 { } CS_1;")
    linked_as = "CS_2 { helper; };" if b.variant == "versioned-ref" else ""
    stub = b.lib(None, name=DEP, defines="helper", versions=linked_as)
    return b.imports(b.ext("ext", stub, runpath(dep), uses="helper"))


# ---------------------------------------------------------------- scenarios: symbols


@case("lazy", OK, "A lazily bound missing function is harmless until called.")
@case("lazy-called", SYMBOL, "The lazily bound missing function is fatal at its first call.")
@case("z-now", SYMBOL, "A BIND_NOW program fails at start-up.")
@case("env-now", SYMBOL, "LD_BIND_NOW makes a lazy program fail at start-up.")
@case("z-now-lazy-dep", OK, "A program's BIND_NOW flag does not apply to its libraries.")
def program_binding(b: Box) -> Run:
    if b.variant == "z-now-lazy-dep":
        return Run(b.program(*with_paths(b.lib("dep", uses="helper")), BIND_NOW))
    link = [b.lib(None, name=DEP, defines="helper"), runpath(b.lib("dep"))]
    if b.variant == "z-now":
        link.append(BIND_NOW)
    program = b.program(*link, uses="helper", calls=b.variant == "lazy-called")
    return Run(program, env={"LD_BIND_NOW": "1"} if b.variant == "env-now" else {})


@case("lazy", OK, "RTLD_LAZY tolerates a missing function.")
@case("now", SYMBOL, "RTLD_NOW binds the functions of newly loaded dependencies too.")
@case("lazy-z-now", SYMBOL, "An object's own BIND_NOW overrides RTLD_LAZY.")
@case("lazy-data", SYMBOL, "Data references are bound at load even under RTLD_LAZY.")
@case("lazy-then-now", OK, "RTLD_NOW does not rebind an object that was already loaded lazily.")
def dlopen_binding(b: Box) -> Run:
    if b.variant == "lazy-data":
        dep = b.lib("dep", code="extern int datum; int *address = &datum;\n")
    else:
        dep = b.lib("dep", *([BIND_NOW] if b.variant == "lazy-z-now" else []), uses="nowhere")
    ext = b.ext("ext", *with_paths(dep))
    if b.variant == "lazy-then-now":
        return b.imports(Dlopen(dep, LAZY), ext)
    return b.imports(Dlopen(ext, NOW if b.variant == "now" else LAZY))


@case("weak", OK, "A weak undefined symbol may stay undefined under RTLD_NOW.")
@case("strong", SYMBOL, "The same reference without 'weak' fails.")
def weak_symbol(b: Box) -> Run:
    return b.imports(b.ext("ext", uses="?nowhere" if b.variant == "weak" else "nowhere"))


@case("global", OK, "RTLD_GLOBAL exposes an object's dependencies to later extensions.")
@case("local", SYMBOL, "RTLD_LOCAL does not.")
@case("promoted", OK, "Reopening a local object with RTLD_GLOBAL promotes it.")
@case("too-late", SYMBOL, "RTLD_GLOBAL does not help an extension opened earlier.")
def global_scope(b: Box) -> Run:
    provider = b.ext("exta", *with_paths(b.lib("dep", defines="helper")))
    underlinked, shared = Dlopen(b.ext("extb", uses="helper")), Dlopen(provider, GLOBAL)
    steps = {
        "global": [shared, underlinked],
        "local": [Dlopen(provider), underlinked],
        "promoted": [Dlopen(provider), shared, underlinked],
        "too-late": [underlinked, shared],
    }
    return b.imports(*steps[b.variant])


@case("exported", OK, "A program's dynamic symbols satisfy a module (static libpython).")
@case("not-exported", SYMBOL, "Without -rdynamic the program's definition is invisible.")
@case("from-library", OK, "The program's DT_NEEDED libraries are global too (shared libpython).")
def program_symbols(b: Box) -> Run:
    if b.variant == "from-library":
        program = b.program(*with_paths(b.lib("python", defines="Py_Api")))
    else:
        program = b.program(*(["-rdynamic"] if b.variant == "exported" else []), defines="Py_Api")
    return Run(program, [Dlopen(b.ext("ext", uses="Py_Api"))])


if __name__ == "__main__":
    sys.exit(main())
