"""An interpreter's version and its sys.path, as its own start-up would work them out."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from closurescan.closure.store.view import View
from closurescan.loader.launch.programs import Launch

_PROGRAM_NAME = re.compile(r"\.?(?:python|pypy)(\d)?(?:\.(\d+))?[dmt]*(?:-wrapped_*)?")
_LIBRARY_FOLDER = re.compile(r"(?:python|pypy)(\d)\.(\d+)t?")
_ADDED_SITE = re.compile(r"""["'](/[^"'\n]+/site-packages)["']""")
_PTH_IMPORT = ("import ", "import\t")


@dataclass(frozen=True)
class Installation:
    """A Python, by the folders in which it looks for modules."""

    version: tuple[int, ...]  # empty if nothing tells it
    path: tuple[str, ...]
    stdlib: tuple[str, ...]
    sites: tuple[str, ...]
    startup: tuple[str, ...]  # the lines of .pth files that Python executes
    prefix: str = ""  # as sys.prefix: a virtual environment's own
    is_assembled: bool = False  # We chose its packages, and the interpreter would find others.

    def is_standard(self, file: str) -> bool:
        return file.startswith(self.stdlib) and "-packages/" not in file


def is_python(program: str | None) -> bool:
    return program is not None and _PROGRAM_NAME.fullmatch(os.path.basename(program)) is not None


def interpreter_in(view: View, root: str) -> str | None:
    names = filter(is_python, view.listdir(f"{root}/bin"))
    for name in sorted(names, key=lambda name: name != "python3"):
        if not name.startswith(".") and view.is_file(f"{root}/bin/{name}"):
            return f"{root}/bin/{name}"
    return None


def site_folders(view: View, prefix: str, version: Sequence[int] = ()) -> list[str]:
    return [
        f"{folder}/site-packages"
        for folder, its_version in _library_folders(view, prefix)
        if view.is_folder(f"{folder}/site-packages") and (not version or version == its_version)
    ]


def sites_added_by(view: View, script: str) -> list[str]:
    """List the folders that wrapPythonPrograms has written into a script."""
    return _ADDED_SITE.findall(view.text(script))


def debian_sites(prefix: str, version: Sequence[int]) -> tuple[str, str]:
    """Where Debian's Python keeps what pip installs, and what apt does."""
    dotted = ".".join(map(str, version))
    return f"{prefix}/local/lib/python{dotted}/dist-packages", f"{prefix}/lib/python3/dist-packages"


def version_in(path: str) -> tuple[int, ...]:
    """The Python version that a path names last, if any."""
    found = _LIBRARY_FOLDER.findall(path)
    return tuple(map(int, found[-1])) if found else ()


def installation_of(
    view: View, launch: Launch, sites: Sequence[str] = (), *, isolated: bool = False
) -> Installation:
    """`sites` are added as a Nix environment would add them. `isolated` drops Python's own."""
    env = launch.env.values
    program = view.real_path(launch.program or "")
    wanted = version_in(os.path.basename(program))
    homes = [env.get("PYTHONHOME", "").partition(":")[0], *_prefixes(view, launch.argv0, program)]
    prefix, standard, version = _standard_library(view, homes, wanted)
    for site in sites:
        version = version or version_in(site)

    is_assembled = isolated or bool(sites)
    if not isolated:
        sites = [*sites, *_own_sites(view, launch.argv0, prefix, version)]
    sites = list(dict.fromkeys([*sites, *_folders(env.get("NIX_PYTHONPATH", ""))]))
    path = [*_folders(env.get("PYTHONPATH", "")), *standard]
    startup: list[str] = []
    for site in sites:
        folders, lines = read_site(view, site)
        path += folders
        startup += lines
    above = os.path.dirname(os.path.dirname(launch.argv0))
    return Installation(
        version=version,
        path=tuple(dict.fromkeys(path)),
        stdlib=standard,
        sites=tuple(sites),
        startup=tuple(startup),
        prefix=above if view.is_file(f"{above}/pyvenv.cfg") else prefix,
        is_assembled=is_assembled,
    )


def read_site(view: View, site: str) -> tuple[list[str], list[str]]:
    """What site.addsitedir adds to sys.path, and the lines that it executes."""
    folders, startup = [site], []
    for name in view.listdir(site):
        if name.endswith(".pth") and not name.startswith("."):
            for line in view.text(f"{site}/{name}").removeprefix("\ufeff").splitlines():
                if line.startswith(_PTH_IMPORT):
                    startup.append(line)
                elif line.strip() and not line.startswith("#"):
                    folders.append(os.path.normpath(os.path.join(site, line.rstrip())))
    return list(filter(view.is_folder, folders)), startup


def _folders(variable: str) -> list[str]:
    return [folder.rstrip("/") for folder in variable.split(":") if folder.startswith("/")]


def _library_folders(view: View, prefix: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    for name in view.listdir(f"{prefix}/lib"):
        if _LIBRARY_FOLDER.fullmatch(name):
            yield f"{prefix}/lib/{name}", version_in(name)


def _prefixes(view: View, argv0: str, program: str) -> list[str]:
    """Python looks upwards from argv[0], which a wrapper may have left as its own path."""
    folders = [os.path.dirname(program)]
    if argv0.startswith("/"):
        folders.insert(0, os.path.dirname(view.real_path(argv0)))
    facts = view.facts(program)
    if facts and any(name.startswith("libpython") for name in facts.needed):
        folders += facts.search_folders
    return [os.path.dirname(folder) for folder in folders]


def _standard_library(
    view: View, prefixes: Sequence[str], wanted: tuple[int, ...]
) -> tuple[str, tuple[str, ...], tuple[int, ...]]:
    """Give the first prefix that has one, with the library's folders and its version."""
    for prefix in prefixes:
        if not prefix.startswith("/"):
            continue
        for folder, version in _library_folders(view, prefix):
            if wanted in ((), version) and view.is_file(f"{folder}/os.py"):
                return prefix, (folder, f"{folder}/lib-dynload"), version
    return "", (), wanted


def _own_sites(view: View, argv0: str, prefix: str, version: tuple[int, ...]) -> list[str]:
    above = os.path.dirname(os.path.dirname(argv0))
    # Outside a virtual environment, `above` is the prefix itself or a tree of links over it.
    sites = site_folders(view, above, version) if above.startswith("/") else []
    settings = view.text(f"{above}/pyvenv.cfg")
    if settings and not re.search(r"(?im)^include-system-site-packages\s*=\s*true", settings):
        return sites
    debian = filter(view.is_folder, debian_sites(prefix, version))
    return [*sites, *site_folders(view, prefix, version), *debian]
