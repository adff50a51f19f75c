"""Derivations, from each of the JSON shapes in which Nix shows them."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from closurescan.errors import UnreadableError
from closurescan.model.packages import Host, Package
from closurescan.model.paths import StorePath, is_python_module, name_of, package_name_of
from closurescan.model.text import clipped
from closurescan.nix.command import Nix, NixError, batches
from closurescan.nix.evaluate import loadable_outputs

TEST_INPUTS = (
    "nativeInstallCheckInputs",
    "installCheckInputs",
    "nativeCheckInputs",
    "checkInputs",
)
_QUERIED_AT_ONCE = 6000  # Their closures are much the same, and their names fit on a command line.
_SHOWN_AT_ONCE = 500  # Their JSON runs to several megabytes.


@dataclass(frozen=True)
class Derivation:
    """This is one derivation, as Nix shows it."""

    path: str
    system: str
    outputs: dict[str, str]
    attributes: dict[str, Any]  # its environment, or its structured attributes
    inputs: tuple[str, ...]  # derivations
    output_names: tuple[str, ...]  # `outputs` lacks those that are named by their content
    fault: str | None = None  # why nothing is known of it

    @staticmethod
    def name_at(path: str) -> str:
        return name_of(path).removesuffix(".drv")

    @cached_property
    def name(self) -> str:
        return self.name_at(self.path)

    @property
    def input_names(self) -> list[str]:
        return list(map(self.name_at, self.inputs))

    def words(self, attribute: str) -> list[str]:
        """An attribute's words, whether it is a string or a nested list."""
        pending, words = [self.attributes.get(attribute)], []
        while pending:
            value = pending.pop()
            if isinstance(value, list):
                pending += reversed(value)
            elif isinstance(value, str):
                words += value.split()
        return words

    def as_package(self, target: str) -> Package:
        def paths(*attributes: str) -> tuple[str, ...]:
            words = (word for attribute in attributes for word in self.words(attribute))
            return tuple(dict.fromkeys(word for word in words if StorePath.containing(word)))

        if not self.outputs:
            raise UnreadableError("its output paths are not known until it is built")
        # A derivation does not tell which of these are only for its tests.
        modules = tuple(filter(is_python_module, paths("buildInputs")))
        return Package(
            target=target,
            name=self.name,
            outputs=loadable_outputs(self.outputs),
            drv_path=self.path,
            system=self.system,
            dev_output=self.outputs.get("dev"),
            interpreter=next(iter(paths("pythonModule")), None),
            dependencies=paths("propagatedBuildInputs", "pythonPath"),
            test_inputs=paths(*TEST_INPUTS),
            import_checks=tuple(self.words("pythonImportsCheck")),
            host=Host(tuple(map(package_name_of, modules)), modules) if modules else None,
            main_program=next(iter(self.words("NIX_MAIN_PROGRAM")), None),
        )


def read_derivation(nix: Nix, path: str) -> Derivation:
    (derivation,) = _read_batch(nix, [path])
    if derivation.fault:
        raise UnreadableError(derivation.fault)
    return derivation


def derivations_under(nix: Nix, roots: Sequence[str]) -> list[str]:
    """The derivations that building these would involve, each after its inputs."""
    query = partial(nix.run, "nix-store", "--query", "--requisites")
    with ThreadPoolExecutor(2) as pool:
        closures = list(pool.map(lambda batch: query(*batch), batches(roots, _QUERIED_AT_ONCE)))
    return [path for path in dict.fromkeys(" ".join(closures).split()) if path.endswith(".drv")]


def read_derivations(nix: Nix, paths: Sequence[str]) -> Iterator[list[Derivation]]:
    """In order, a batch at a time. Nix works on the next batch while the caller has this one."""
    with ThreadPoolExecutor(2) as pool:
        ahead = []
        for batch in batches(paths, _SHOWN_AT_ONCE):
            ahead.append(pool.submit(_read_batch, nix, batch))
            if len(ahead) > 2:
                yield ahead.pop(0).result()
        yield from (future.result() for future in ahead)


def _read_batch(nix: Nix, paths: Sequence[str]) -> list[Derivation]:
    """One derivation that Nix cannot show spoils the answer for all, so a batch that fails is halved."""
    try:
        shown = nix.json("show-derivation", "--offline", *paths)
        entries = {os.path.basename(key): e for key, e in shown.get("derivations", shown).items()}
        return [_parse(path, entries[os.path.basename(path)]) for path in paths]
    except (NixError, ValueError, TypeError) as error:
        if middle := len(paths) // 2:
            return _read_batch(nix, paths[:middle]) + _read_batch(nix, paths[middle:])
        return [_unreadable(nix, paths[0], error)]


def _unreadable(nix: Nix, path: str, error: Exception) -> Derivation:
    """Its outputs tell which other derivations depend on it."""
    found = nix.run("nix-store", "--query", "--outputs", path).split()
    name = Derivation.name_at(path)
    outputs = {name_of(output).removeprefix(name).lstrip("-") or "out": output for output in found}
    fault = f"the derivation of {name} could not be read: {clipped(str(error), 200)}"
    return Derivation(path, "", outputs, {}, (), tuple(outputs), fault)


def _parse(path: str, entry: dict[str, Any]) -> Derivation:
    in_store = partial(os.path.join, os.path.dirname(path))  # Newer shapes give base names.
    environment = entry.get("env", {})
    structured = json.loads(environment.pop("__json", "{}")) | entry.get("structuredAttrs", {})
    variables = structured.pop("env") if isinstance(structured.get("env"), dict) else {}
    outputs = {
        name: in_store(output.get("path") or environment.get(name, ""))
        for name, output in entry["outputs"].items()
    }
    inputs = entry["inputs"]["drvs"] if "inputs" in entry else entry["inputDrvs"]
    return Derivation(
        path=path,
        system=entry["system"],
        outputs={name: output for name, output in outputs.items() if StorePath.containing(output)},
        attributes={"args": entry.get("args", [])} | environment | variables | structured,
        inputs=tuple(map(in_store, inputs)),
        output_names=tuple(outputs),
    )
