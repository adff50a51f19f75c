"""A package together with the files that it can see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from closurescan.closure.elf.facts import Binary, ElfFacts, Unloadable
from closurescan.closure.store.view import View
from closurescan.model.packages import Package
from closurescan.model.paths import StorePath, is_python_module, name_of, short
from closurescan.model.text import listed


@dataclass(frozen=True)
class PackageFiles:
    """A package, with a view of the files that it can see."""

    package: Package
    view: View
    built: bool = True  # if not, only its inputs are there

    @property
    def roots(self) -> tuple[str, ...]:
        return self.package.outputs if self.built else ()

    @property
    def is_single_file(self) -> bool:
        return any(map(self.view.is_file, self.roots))

    @property
    def is_wheel(self) -> bool:
        return any(root.endswith(".whl") for root in self.roots)

    @property
    def is_whole_package(self) -> bool:
        """Then it may be only data, while other things with nothing to load are likelier a slip."""
        return all(str(StorePath.containing(root)) == root for root in self.roots)

    @property
    def is_from_the_store(self) -> bool:
        """Whether it has a closure that Nix or a cache has listed."""
        return all(
            StorePath.containing(root) and root not in self.view.loose for root in self.roots
        )

    @property
    def is_bare_store_path(self) -> bool:
        """Named by its path, so that nothing tells what it would be installed with."""
        return self.package.drv_path is None and any(map(StorePath.containing, self.roots))

    @cached_property
    def binaries(self) -> dict[str, Binary]:
        """Its ELF files, with those that it only links to."""
        found: dict[str, tuple[str, Binary]] = {}
        for root in self.roots:
            for path, binary in self.view.binaries_under(root):
                found.setdefault(self.view.real_path(path), (path, binary))
        return dict(found.values())

    @cached_property
    def elf_files(self) -> dict[str, ElfFacts]:
        return {path: facts for path, facts in self.binaries.items() if isinstance(facts, ElfFacts)}

    @cached_property
    def libraries(self) -> dict[str, ElfFacts]:
        return {path: facts for path, facts in self.elf_files.items() if facts.is_library}

    @cached_property
    def damage(self) -> dict[str, str]:
        """What is wrong with each of its damaged ELF files."""
        return {
            path: f"{short(path)} is damaged: {binary.reason}"
            for path, binary in self.binaries.items()
            if isinstance(binary, Unloadable) and binary.damaged
        }

    @property
    def main_root(self) -> str:
        """What a failure is put down to, if no file can be named."""
        return self.package.outputs[0] if self.package.outputs else self.package.name

    def comes_without(self, module: str) -> bool:
        """Whether a module may be absent only because of how the package was named."""
        return "." not in module and (self.is_wheel or self._is_bare_library)

    @property
    def _is_bare_library(self) -> bool:
        """An environment or an application brings all that it needs. A library may not."""
        if not self.is_bare_store_path or not is_python_module(self.main_root):
            return False
        programs = self.view.names_in(f"{self.main_root}/bin")
        is_listed = self.view.is_file(f"{self.main_root}/nix-support/propagated-build-inputs")
        return "python3" not in programs and not (is_listed and programs)

    def words_for_lack_of(self, modules: Sequence[str]) -> str:
        if self.is_wheel:
            advice = "a wheel comes without its dependencies, so scan it where it is installed"
        else:
            advice = "a store path does not name all that it is used with, so scan the attribute"
        return f"needs {listed(modules)}, which is not at hand: {advice}"

    def is_own(self, path: str) -> bool:
        return self.owns(self.view.real_path(path))

    def owns(self, real_path: str) -> bool:
        """Whether a file is the package's own, and not another's that it links to."""
        if any(real_path == root or real_path.startswith(f"{root}/") for root in self._real_roots):
            return True
        # A bare path does not name its sibling outputs, such as NAME-lib.
        in_store = self.is_bare_store_path and StorePath.containing(real_path)
        return bool(in_store) and name_of(real_path).rpartition("-")[0] == self.package.name

    @cached_property
    def _real_roots(self) -> list[str]:
        return [self.view.real_path(root) for root in self.roots]
