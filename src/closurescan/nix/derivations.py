"""Derivations, from each of the JSON shapes in which Nix shows them."""

import json
import os
from dataclasses import dataclass
from typing import Any

from closurescan.errors import UnreadableError
from closurescan.model.packages import Package
from closurescan.model.paths import StorePath, name_of
from closurescan.nix.command import Nix
from closurescan.nix.evaluate import loadable_outputs

_TEST_INPUTS = (
    "nativeInstallCheckInputs",
    "installCheckInputs",
    "nativeCheckInputs",
    "checkInputs",
)


@dataclass(frozen=True)
class Derivation:
    path: str
    system: str
    outputs: dict[str, str]
    attributes: dict[str, Any]  # its environment, or its structured attributes
    inputs: tuple[str, ...]  # derivations

    @property
    def input_names(self) -> list[str]:
        return [name_of(path).removesuffix(".drv") for path in self.inputs]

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
        return Package(
            target=target,
            name=name_of(self.path).removesuffix(".drv"),
            outputs=loadable_outputs(self.outputs),
            drv_path=self.path,
            system=self.system,
            dev_output=self.outputs.get("dev"),
            interpreter=next(iter(paths("pythonModule")), None),
            dependencies=paths("propagatedBuildInputs", "pythonPath"),
            test_inputs=paths(*_TEST_INPUTS),
            import_checks=tuple(self.words("pythonImportsCheck")),
        )


def read_derivation(nix: Nix, path: str) -> Derivation:
    return parse_derivation(path, nix.json("show-derivation", "--offline", path))


def parse_derivation(path: str, shown: dict[str, Any]) -> Derivation:
    def in_store(name: str) -> str:  # Newer shapes give base names.
        return os.path.join(os.path.dirname(path), name)

    (entry,) = shown.get("derivations", shown).values()
    environment = entry.get("env", {})
    structured = entry.get("structuredAttrs") or json.loads(environment.get("__json", "{}"))
    outputs = {
        name: in_store(output.get("path") or environment.get(name, ""))
        for name, output in entry["outputs"].items()
    }
    inputs = entry["inputs"]["drvs"] if "inputs" in entry else entry["inputDrvs"]
    return Derivation(
        path=path,
        system=entry["system"],
        outputs={name: output for name, output in outputs.items() if StorePath.containing(output)},
        attributes=environment | structured,
        inputs=tuple(map(in_store, inputs)),
    )
