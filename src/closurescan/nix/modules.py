"""Finds the member of a Python package set that provides a module."""

import glob
import os
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from closurescan.model.paths import StorePath, package_name_of, stem_of
from closurescan.nix.attempts import Attempts
from closurescan.nix.installable import Installable, nix_value

Attribute = tuple[str, ...]
Member = dict[str, Any]  # as modules.nix describes one
# Packages that restore a module of the standard library have these in their names too.
_AFFIXES = ("{}", "py{}", "python-{}", "{}-python", "standard-{}", "legacy-{}", "{}-lts")


class Modules:
    def __init__(self, attempts: Attempts) -> None:
        self._attempts = attempts
        self._ask = cache(self._evaluate)
        self._holders = cache(_holders_in_store)

    def provider(
        self, module: str, user: str, root: Installable, package: Attribute
    ) -> tuple[Attribute, bool] | None:
        """Give its attribute, and whether it is among the build inputs of the store path `user`.

        What a package checks or has installed is surer than what it is called.
        """
        is_in_a_python_set = "python" in "".join(package[:-1]).lower()
        scopes = (*[package[:-1]] * is_in_a_python_set, ("python3Packages",), package[:-1])
        name = package_name_of(user)
        holders = self._holders(os.path.dirname(user), module) - {_plain(name)}
        hints = tuple(sorted({_plain(module), *holders}))
        near = self._ask(root, scopes, hints, name, package)
        inputs = {_stem(each) for each in near["buildInputs"]}

        def best(members: Iterable[Member]) -> Member | None:
            others = (member for member in members if _stem(member) != _plain(name))
            return min(others, key=lambda m: (_stem(m) not in inputs, _is_alias(m)), default=None)

        def has_it(member: Member) -> bool:
            checks = (f"{each}.".startswith(f"{module}.") for each in member["modules"])
            return any(checks) or _stem(member) in holders

        names = [affix.format(_plain(module)) for affix in _AFFIXES]
        found = (
            best(filter(has_it, near["members"]))
            or best(m for m in near["members"] if _stem(m) in names and not m["modules"])
            or best(filter(has_it, self._ask(root, scopes, None, "", ())["members"]))
        )
        return (tuple(found["path"]), _stem(found) in inputs) if found else None

    def _evaluate(
        self,
        root: Installable,
        scopes: tuple[Attribute, ...],
        hints: tuple[str, ...] | None,
        user: str,
        package: Attribute,
    ) -> dict[str, Any]:
        paths = [package] if package and _plain(package[-1]) == _plain(user) else []
        values = {"scopes": scopes, "hints": hints, "user": {"name": user, "paths": paths}}
        given = " ".join(f"{name} = {nix_value(value)};" for name, value in values.items())
        return self._attempts.apply("modules.nix", given, root)


def _holders_in_store(store: str, module: str) -> frozenset[str]:
    """Name the packages in this machine's store that have the module, from whichever revision."""
    *parents, last = module.split(".")
    sites = f"{glob.escape(store)}/*-python*/lib/python*/site-packages"
    found = glob.glob(f"{sites}/{glob.escape('/'.join([*parents, last]))}*")
    # A submodule of a plain package can only come with another release of that package.
    files = (
        file
        for file in found
        if os.path.basename(file).partition(".")[0] == last and not os.path.islink(file)
        if not (parents and os.path.exists(f"{os.path.dirname(file)}/__init__.py"))
    )
    return frozenset(_plain(package_name_of(str(StorePath.containing(file)))) for file in files)


def _plain(name: str) -> str:
    return re.sub(r"[_.]", "-", name).lower()


def _stem(member: Member) -> str:
    return _plain(stem_of(member["name"]))


def _is_alias(member: Member) -> bool:
    return _plain(member["path"][-1]) != _stem(member)
