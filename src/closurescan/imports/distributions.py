"""What an installer records beside the modules in a folder: names, files and scripts."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from closurescan.closure.store.view import View

_SCRIPT_SECTION = re.compile(r"(?ms)^\[(?:console|gui)_scripts\]\s*$(.*?)(?=^\[|\Z)")
_ENTRY_POINT = re.compile(r"(?m)^\s*([^\s=#]+)\s*=\s*([\w.]+)[^\[\n]*(?:\[([^\]\n]*)\])?")
_REQUIREMENT = re.compile(r"(?mi)^Requires-Dist: *([\w.-]+) *(?:\[([^\]\n]*)\])?(.*)")
_EXTRA = re.compile(r"""\bextra *== *["']([\w.-]+)""")
# A marker mostly names an extra, and else another system or another Python.
_FOR_AN_EXTRA = re.compile(
    r"\bextra *==|version *<"
    r"|(?:platform\w*|(?:os|implementation)_name) *== *.(?!(?i:linux|posix|cpython|x86))"
)
_AFFIX = re.compile(r"\A(?:python_|py_?)|_?(?:python|py|binary|headless|\d+)\Z")


class Requirement(NamedTuple):
    """Another project that a distribution asks for."""

    name: str
    is_for_an_extra: bool
    part_of: frozenset[str]  # the distribution's own extras that bring it
    with_extras: frozenset[str]  # those of the other project that it asks for too

    def may_have(self, module: str) -> bool:
        """A project that is not installed tells its modules only by its name."""
        parts = normalised(module).strip("_").split("_")
        starts = {"_".join(parts[:length]) for length in range(1, len(parts) + 1)}
        bare = _AFFIX.sub("", self.name)
        if self.name in starts or bare in starts:
            return True
        # One word is often cut short, or has another before it.
        top = normalised(module.partition(".")[0])
        return len(top) > 2 and "_" not in bare and (bare.startswith(top) or bare.endswith(top))


class DeclaredScript(NamedTuple):
    """A program that a project's entry points ask for."""

    name: str
    module: str
    extra: str  # empty unless the script is only for those who install that extra


@dataclass(frozen=True)
class Distribution:
    """An installed project, read from its .dist-info folder."""

    view: View
    folder: str

    @cached_property
    def name(self) -> str:
        return normalised(re.split(r"-|\.(?:dist|egg)-info", self.folder.rpartition("/")[2])[0])

    @cached_property
    def top_level_names(self) -> set[str]:
        return set(re.findall(r"(?m)^\w+", self.view.text(f"{self.folder}/RECORD")))

    @cached_property
    def editable_source(self) -> str | None:
        """The project's folder, if it was installed so that it can be edited there."""
        record = self.view.text(f"{self.folder}/direct_url.json")
        url = re.search(r'"url":\s*"file://(/[^"]*)"', record)
        if url and re.search(r'"editable":\s*true', record):
            return unquote(url[1])
        return None

    @cached_property
    def declared_modules(self) -> list[str]:
        names = self.view.text(f"{self.folder}/top_level.txt").split()
        return list(filter(str.isidentifier, names))

    @cached_property
    def requirements(self) -> list[Requirement]:
        metadata = self.view.text(f"{self.folder}/METADATA")
        metadata = metadata or self.view.text(f"{self.folder}/PKG-INFO")
        requirements = []
        for name, extras, rest in _REQUIREMENT.findall(metadata):
            requirement = Requirement(
                name=normalised(name),
                is_for_an_extra=_FOR_AN_EXTRA.search(rest) is not None,
                part_of=frozenset(map(normalised, _EXTRA.findall(rest))),
                with_extras=frozenset(map(normalised, extras.replace(",", " ").split())),
            )
            requirements.append(requirement)
        return requirements

    @cached_property
    def scripts(self) -> list[DeclaredScript]:
        sections = _SCRIPT_SECTION.findall(self.view.text(f"{self.folder}/entry_points.txt"))
        return [DeclaredScript(*entry) for entry in _ENTRY_POINT.findall("\n".join(sections))]


def distributions_in(view: View, site: str) -> list[Distribution]:
    names = (name for name in view.listdir(site) if name.endswith((".dist-info", ".egg-info")))
    return [Distribution(view, f"{site}/{name}") for name in names]


@lru_cache(maxsize=4096)
def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
