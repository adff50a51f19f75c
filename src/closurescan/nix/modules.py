"""Finds the member of a Python package set that provides a module."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

from closurescan.model.packages import Role
from closurescan.model.paths import StorePath, name_of, package_name_of, stem_of
from closurescan.nix.installable import Installable
from closurescan.nix.sets import Attempts

Attribute = tuple[str, ...]
Member = dict[str, Any]  # as modules.nix describes one
# Packages that restore a module of the standard library have these in their names too.
_AFFIXES = ("{}", "py{}", "python-{}", "{}-python", "standard-{}", "legacy-{}", "{}-lts")
_MOST_OPENED = 200  # members that check no module, of which each has to be instantiated

HolderAmong = Callable[[Sequence[str], str], str | None]  # finds the output that has a module


class Modules:
    """Asks package sets about their members, and remembers the answers."""

    def __init__(self, attempts: Attempts) -> None:
        self._attempts = attempts
        self._ask = cache(self._evaluate)
        self._holders = cache(_holders_in_store)

    def provider(
        self,
        module: str,
        user: str,
        root: Installable,
        package: Attribute,
        holder_among: HolderAmong,
    ) -> tuple[Attribute, Role] | None:
        """Give its attribute, and what it is to the store path `user`.

        What a package checks or has installed is surer than what it is called.
        """
        scopes = [("python3Packages",), package[:-1]]
        if "python" in "".join(package[:-1]).lower():
            scopes.reverse()
        ask = partial(self._ask, root, tuple(scopes))
        own_stem = _plain(package_name_of(user))
        holders = self._holders(os.path.dirname(user), module) - {own_stem}
        near = ask(tuple(sorted({_plain(module), *holders})), user, package)
        inputs = _stems(near["buildInputs"])

        def best(members: Iterable[Member]) -> Member | None:
            others = (member for member in members if _stem(member) != own_stem)
            return min(others, key=lambda m: (_stem(m) not in inputs, _is_alias(m)), default=None)

        def has_it(member: Member) -> bool:
            checks = (f"{each}.".startswith(f"{module}.") for each in member["modules"])
            return any(checks) or _stem(member) in holders

        def instantiated(members: list[Member]) -> list[Member]:
            names = tuple(member["path"][-1] for member in members)
            return list(ask(names, is_exact=True)["members"])

        names = [affix.format(_plain(module)) for affix in _AFFIXES]
        found = best(filter(has_it, near["members"]))
        if found is None:
            found = best(m for m in near["members"] if _stem(m) in names and not m["modules"])
        if found is None:
            everything = ask(None)["members"]
            if checked := best(filter(has_it, everything)):
                found = best(instantiated([checked]))
            else:
                suspects = instantiated(_worth_opening(everything, inputs))
                holder = holder_among([path for m in suspects for path in m["outputs"]], module)
                found = best(member for member in suspects if holder in member["outputs"])
        if found is None:
            return None
        return tuple(found["path"]), _role(found, own_stem, near)

    def _evaluate(
        self,
        root: Installable,
        scopes: tuple[Attribute, ...],
        hints: tuple[str, ...] | None,
        user: str = "",
        package: Attribute = (),
        *,
        is_exact: bool = False,
    ) -> dict[str, Any]:
        values = {
            "scopes": scopes,
            "hints": hints,
            "isExact": is_exact,
            "user": {"name": name_of(user), "stem": package_name_of(user), "package": package},
        }
        return self._attempts.apply("modules.nix", values, root)


def _worth_opening(members: list[Member], inputs: set[str]) -> list[Member]:
    """Whatever had the module during the build is the likeliest to have it."""
    unchecked = [member for member in members if not member["modules"]]
    suspects = [member for member in members if _stem(member) in inputs]
    if len(unchecked) <= _MOST_OPENED:
        suspects += [member for member in unchecked if member not in suspects]
    return suspects


def _role(provider: Member, user: str, of_user: dict[str, Any]) -> Role:
    if _stem(provider) in _stems(of_user["dependencies"]):
        return Role.DEPENDENCY
    if _stem(provider) in _stems(of_user["hosts"]) or user in _stems(provider["dependencies"]):
        return Role.HOST
    if _stem(provider) in _stems(of_user["buildInputs"]):
        return Role.BUILD_INPUT
    return Role.STRANGER


def _stems(names: Iterable[str]) -> set[str]:
    return {_plain(stem_of(name)) for name in names}


def _holders_in_store(store: str, module: str) -> frozenset[str]:
    """Name the packages in this machine's store that have the module, from whichever revision."""
    *parents, last = module.split(".")
    sites = f"{glob.escape(store)}/*-python*/lib/python*/site-packages"
    holders = set()
    for file in glob.glob(f"{sites}/{glob.escape('/'.join([*parents, last]))}*"):
        if os.path.basename(file).partition(".")[0] != last or os.path.islink(file):
            continue
        # A submodule of a plain package can only come with another release of that package.
        if not (parents and os.path.exists(f"{os.path.dirname(file)}/__init__.py")):
            holders.add(_plain(package_name_of(str(StorePath.containing(file)))))
    return frozenset(holders)


def _plain(name: str) -> str:
    return re.sub(r"[_.]", "-", name).lower()


def _stem(member: Member) -> str:
    return _plain(stem_of(member["name"]))


def _is_alias(member: Member) -> bool:
    return _plain(member["path"][-1]) != _stem(member)
