"""Finds modules along sys.path, by the rules of Python's own path finder."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from closurescan.closure.store.view import View


class Form(Enum):
    """What a module is made of."""

    SOURCE = auto()
    EXTENSION = auto()
    NAMESPACE = auto()
    OPAQUE = auto()  # built in, bytecode only, or supplied by an import hook


class Spec(NamedTuple):
    """A module that has been found."""

    form: Form
    file: str | None = None
    locations: tuple[str, ...] | None = None  # its __path__, if it is a package


class Finder:
    """Finds modules in a view, as Python's path finder would."""

    def __init__(self, view: View, version: tuple[int, ...]) -> None:
        self.view = view
        tag = "".join(map(str, version)) or r"\d+"
        self._extension = re.compile(
            rf"(\w+)(?:(\.cpython-{tag}[a-z]*(?:-[\w-]+)?|\.pypy[\w-]+)|(\.abi3t?)|)\.so"
        )
        self._extensions: dict[str, dict[str, Spec]] = {}
        self._holders: dict[tuple[str, ...], dict[str, dict[str, None]]] = {}
        self._specs: dict[tuple[str, tuple[str, ...]], Spec | None] = {}

    def find(self, name: str, locations: tuple[str, ...]) -> Spec | None:
        holders = self._holders_of_names(locations).get(name)
        if holders is None:
            return None
        key = (name, tuple(holders))
        if key not in self._specs:
            self._specs[key] = self._search(*key)
        return self._specs[key]

    def resolve(self, module: str, path: tuple[str, ...]) -> Spec | None:
        """Find a module by its dotted name."""
        spec = None
        for name in module.split("."):
            spec = self.find(name, path)
            if spec is None:
                return None
            path = spec.locations or ()
        return spec

    def is_loop(self, folder: str) -> bool:
        """Whether a folder is a link to one that holds it."""
        real, above = map(self.view.real_path, (folder, os.path.dirname(folder)))
        return f"{above}/".startswith(f"{real}/")

    def possible_modules(self, texts: Iterable[str], path: tuple[str, ...]) -> list[str]:
        """Keep the texts that are private names, or start with a name that is on the path."""
        names = self._holders_of_names(path)
        return [text for text in texts if text[0] == "_" or text.partition(".")[0] in names]

    def for_other_python(self, name: str, locations: tuple[str, ...]) -> tuple[str, str] | None:
        """Find an extension module of this name that `find` passes over, and its Python's version."""
        for folder in self._holders_of_names(locations).get(name, ()):
            for file in self.view.listdir(folder):
                if tag := re.fullmatch(rf"{re.escape(name)}\.cpython-(\d)(\d+)[\w-]*\.so", file):
                    return f"{folder}/{file}", f"{tag[1]}.{tag[2]}"
        return None

    def _holders_of_names(self, locations: tuple[str, ...]) -> dict[str, dict[str, None]]:
        """Under Nix sys.path has a folder for each package, too many to try one by one."""
        holders = self._holders.get(locations)
        if holders is None:
            holders = self._holders[locations] = {}
            for folder in locations:
                for entry in self.view.names_in(folder):
                    holders.setdefault(entry.partition(".")[0], {})[folder] = None
        return holders

    def _search(self, name: str, locations: Sequence[str]) -> Spec | None:
        portions = []
        for location in locations:
            folder = f"{location}/{name}"
            is_folder = name in self.view.names_in(location) and self.view.is_folder(folder)
            if is_folder and (init := self._module_file("__init__", folder)):
                return init._replace(locations=(folder,))
            if module := self._module_file(name, location):
                return module
            if is_folder:
                portions.append(folder)
        if not portions:
            return None
        return Spec(Form.NAMESPACE, locations=tuple(portions))

    def _module_file(self, name: str, folder: str) -> Spec | None:
        if extension := self._extensions_in(folder).get(name):
            return extension
        names = self.view.names_in(folder)
        for suffix, form in ((".py", Form.SOURCE), (".pyc", Form.OPAQUE)):
            if name + suffix in names and self.view.is_file(f"{folder}/{name}{suffix}"):
                return Spec(form, f"{folder}/{name}{suffix}")
        return None

    def _extensions_in(self, folder: str) -> dict[str, Spec]:
        if folder not in self._extensions:
            names = (name for name in self.view.names_in(folder) if name.endswith(".so"))
            matches = list(filter(None, map(self._extension.fullmatch, names)))
            matches.sort(key=lambda found: (bool(found[2]), bool(found[3])))  # the best last
            self._extensions[folder] = {
                found[1]: Spec(Form.EXTENSION, f"{folder}/{found[0]}")
                for found in matches
                if self.view.is_file(f"{folder}/{found[0]}")
            }
        return self._extensions[folder]

    def module_of(self, file: str, site: str) -> str | None:
        """The name under which a shared object in `site` can be imported, if it can."""
        *packages, name = file.removeprefix(f"{site}/").split("/")
        found = self._extension.fullmatch(name)
        if not found or not all(package.isidentifier() for package in packages):
            return None
        parts = packages if found[1] == "__init__" else [*packages, found[1]]
        is_tagged = found[2] or found[3]
        if parts and (is_tagged or self._has_init(file, parts[-1])):
            return ".".join(parts)
        return None

    def _has_init(self, file: str, name: str) -> bool:
        if self.view.facts(file) is None:
            return not name.startswith("lib")  # damaged: its name is all there is to go by
        symbols = self.view.symbols(file)
        return any(
            symbols.defines(f"{start}{name}") for start in ("PyInit_", "PyModExport_", "init")
        )

    def top_level_modules(self, site: str) -> list[str]:
        """What a folder offers for import, less what is private if anything is public."""
        names = list(self._modules_in(site, "", depth=3))
        return [name for name in names if not name.startswith("_")] or names

    def _modules_in(self, folder: str, prefix: str, depth: int) -> Iterator[str]:
        for name, spec in self.modules_in(folder):
            if spec.form is not Form.NAMESPACE:
                yield prefix + name
            elif depth:
                yield from self._modules_in(f"{folder}/{name}", f"{prefix}{name}.", depth - 1)

    def modules_in(self, folder: str) -> Iterator[tuple[str, Spec]]:
        for name in dict.fromkeys(each.partition(".")[0] for each in self.view.listdir(folder)):
            if not name.isidentifier() or name.startswith("__"):
                continue
            spec = self._search(name, (folder,))
            if spec is None:
                continue
            is_extension = spec.form is Form.EXTENSION and not spec.locations
            if not is_extension or self.module_of(spec.file or "", folder):
                yield name, spec
