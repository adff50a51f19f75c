"""What a TARGET on the command line names."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from closurescan.errors import ClosurescanError, TimeLimitError, UnreadableError, UsageError
from closurescan.imports.running.capacity import core_count
from closurescan.model.packages import Definition, Package
from closurescan.model.paths import StorePath, name_of
from closurescan.model.progress import Progress
from closurescan.model.results import Reason
from closurescan.nix.command import Nix, NixError, NixMissingError
from closurescan.nix.definitions import Definitions
from closurescan.nix.derivations import read_derivation
from closurescan.nix.evaluate import NotAPackageError, apply_to, as_found, evaluate_package
from closurescan.nix.installable import Installable
from closurescan.nix.reasons import evaluation_failed
from closurescan.nix.selection import evaluate_named


class Resolved(NamedTuple):
    """A package, and the attribute that it came from if it has one."""

    package: Package
    source: Installable | None = None


def resolve(nix: Nix, target: str) -> Resolved:
    exists = os.path.lexists(target)
    if not _is_path(target, exists=exists, has_file=nix.options.file is not None):
        try:
            source, package = evaluate_package(nix, Installable.parse(target, nix.options))
            return Resolved(package, source)
        except (UsageError, NixMissingError):
            if not exists:
                raise
        except NixError as error:
            if not exists:
                raise
            raise NixError(f"{error} (to name the folder, write ./{target})") from None
    path = _absolute(target)
    in_store = StorePath.containing(path)
    if not in_store and not os.path.exists(path):
        problem = "a symlink that leads nowhere" if exists else "no such file or folder"
        raise UsageError(f"{target}: {problem}")
    if in_store and path.endswith(".drv"):
        return Resolved(read_derivation(nix, path).as_package(target))
    return Resolved(Package(target, name_of(path), (path,)))


def try_to_evaluate(nix: Nix, source: Installable) -> Resolved | None:
    try:
        return Resolved(evaluate_package(nix, source)[1], source)
    except ClosurescanError:
        return None


def resolve_all(
    nix: Nix, targets: Iterable[str], progress: Progress
) -> Iterator[tuple[str, Resolved | Reason | NotAPackageError]]:
    """Resolve each target, with one evaluator for each set. The caller judges what is no package."""
    targets = list(dict.fromkeys(targets))
    sources = attributes_among(targets, nix)
    together = evaluate_named(nix, sources.values(), core_count(), progress)
    for target in targets:
        if sources.get(target) not in together:
            progress.stage(f"evaluating {target}")
            yield target, _resolved_alone(nix, target)
            continue
        named = together[sources[target]]
        if isinstance(named.outcome, Reason):
            yield target, evaluation_failed(named.outcome.text)
        else:
            source = named.source.at(*sources[target].attribute)
            package = as_found(named.outcome, target, source)
            if package.shell:
                package = replace(package, shell=replace(package.shell, name=target))
            yield target, Resolved(package, source)


def attributes_among(targets: Iterable[str], nix: Nix) -> dict[str, Installable]:
    """Parse the targets that can only be single attributes."""
    found = {}
    for target in targets:
        is_path = _is_path(target, exists=False, has_file=True) or os.path.lexists(target)
        if not is_path and not re.search(r"[*?\[]", target) and nix.available:
            found[target] = Installable.parse(target, nix.options)
    return found


def _resolved_alone(nix: Nix, target: str) -> Resolved | Reason | NotAPackageError:
    try:
        package, source = resolve(nix, target)
    except NotAPackageError as error:
        return error
    except (NixError, TimeLimitError, UnreadableError) as error:
        return evaluation_failed(error)
    return Resolved(replace(package, target=target or package.target), source)


def as_shell_target(nix: Nix, target: str) -> str:
    """Look among a flake's `devShells` first, as `nix develop` does."""
    flake, is_flake, name = target.partition("#")
    if (is_flake or os.path.isfile(f"{flake}/flake.nix")) and "." not in name:
        shell = f"{flake}#devShells.{nix.system}.{name or 'default'}"
        with suppress(NixError):
            apply_to(nix, Installable.parse(shell, nix.options), "_: null")
            return shell
    return target


def define_all(resolved: Iterable[Resolved], definitions: Definitions) -> None:
    """Record where these packages are defined, so that none has to be searched for as a cause."""
    for package, source in resolved:
        if source is None or package.shell:
            continue
        for path in filter(None, (package.drv_path, *package.outputs)):
            definition = Definition(path, str(source), package.position, package.maintainers)
            definitions.add(definition, source)


def _is_path(target: str, *, exists: bool, has_file: bool) -> bool:
    """Whether it names a file and no attribute. A source folder often has its package's name."""
    if target.endswith(".nix") and exists:
        return False
    if exists and ("/" in target or target in (".", "..")):
        return True
    if "#" in target or ":" in target.partition("/")[0]:
        return False
    is_plain_folder = os.path.isdir(target) and not os.path.islink(target)
    is_evident = not is_plain_folder or os.path.exists(f"{target}/pyvenv.cfg")
    return "/" in target or target.endswith(".whl") or (exists and is_evident and not has_file)


def _absolute(target: str) -> str:
    path = os.path.abspath(target)
    if StorePath.containing(path):
        return path
    real = os.path.realpath(path)
    if os.path.isdir(real) or StorePath.containing(real) or path.endswith(".whl"):
        return real
    # A program may depend on the name by which it is started, as a virtual environment's Python does.
    folder, name = os.path.split(path)
    if not os.path.exists(real):
        return path
    return os.path.join(os.path.realpath(folder), name)
