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
        ask = partial(self._ask, root, _scopes(package))
        own_stem = _plain(package_name_of(user))
        holders = self._holders(os.path.dirname(user), module) - {own_stem}
        near = ask(tuple(sorted({_plain(module), *holders})), user, package)
        inputs = _stems(near["buildInputs"])

        def best(members: Iterable[Member]) -> Member | None:
            others = (member for member in members if _stem(member) != own_stem)
            return min(others, key=lambda m: (_stem(m) not in inputs, _is_alias(m)), default=None)

        def has_it(member: Member) -> bool:
            return _checks_within(member, module) or _stem(member) in holders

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

    def owner(self, module: str, root: Installable, package: Attribute) -> Attribute | None:
        """Find the one member that a module belongs to, by what the members check."""
        ask = partial(self._ask, root, _scopes(package))
        claimants = _claimants(module, ask(None)["members"])
        if len(set(map(_stem, claimants))) > 1:
            # Some packages check a module of their dependency too.
            names = tuple(member["path"][-1] for member in claimants)
            claimants = _independent(ask(names, is_exact=True)["members"])
        if len(set(map(_stem, claimants))) != 1:
            return None
        return tuple(min(claimants, key=_is_alias)["path"])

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


def _scopes(package: Attribute) -> tuple[Attribute, ...]:
    """List the sets to look in, the likeliest first."""
    if "python" in "".join(package[:-1]).lower():
        return package[:-1], ("python3Packages",)
    return ("python3Packages",), package[:-1]


def _checks_within(member: Member, module: str) -> bool:
    return any(f"{each}.".startswith(f"{module}.") for each in member["modules"])


def _claimants(module: str, members: list[Member]) -> list[Member]:
    """Give the members that check the module, or else the nearest package around it."""
    around = module
    while around:
        checkers = [member for member in members if _checks_within(member, around)]
        namesakes = [member for member in members if _stem(member) == _plain(around)]
        claimants = [member for member in namesakes if member in checkers or not member["modules"]]
        if not claimants:
            claimants = [member for member in checkers if around in member["modules"]]
        if around == module and not claimants:
            claimants = checkers
        elif any(_lives_below(member, around) for member in checkers if member not in claimants):
            return []  # This is a namespace, and the module may be anyone's.
        if claimants:
            return claimants
        around = around.rpartition(".")[0]
    return []


def _lives_below(member: Member, package: str) -> bool:
    return all(module.startswith(f"{package}.") for module in member["modules"])


def _independent(members: list[Member]) -> list[Member]:
    """Leave out those that depend on another of them."""
    stems = set(map(_stem, members))
    return [member for member in members if stems.isdisjoint(_stems(member["dependencies"]))]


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
