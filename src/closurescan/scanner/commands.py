"""Writes a finding's reproducer as a shell line that runs as pasted.

It names store paths, which fix the revision and the configuration that were scanned.
"""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from closurescan.closure.closures import Closures, store_paths
from closurescan.model.packages import Package
from closurescan.model.paths import StorePath, is_python_package
from closurescan.model.results import Finding
from closurescan.model.text import without_credentials
from closurescan.model.triggers import Action, Trigger
from closurescan.nix.options import NixOptions


def command_for(
    finding: Finding, package: Package, closures: Closures, nix: NixOptions
) -> str | None:
    realise = ["nix-store", "--realise"]
    if caches := " ".join(map(without_credentials, nix.from_cache)):
        realise += ["--option", "extra-substituters", caches]
    is_built = not closures.lacks_any(package.outputs) or package.drv_path is None
    trigger = finding.trigger
    if trigger is None:  # It was read from the log of a failed build.
        return shlex.join([*realise, package.drv_path]) if package.drv_path else None
    given = (*package.outputs, package.dev_output or "") if is_built else package.test_inputs
    named = (*given, *package.inputs, trigger.program, *trigger.opens)
    fetch = shlex.join([*realise, *_tops(named, closures)])
    site = _site_suffix(trigger)
    closure = closures.closure(named).infos
    if trigger.action is Action.IMPORT or any(is_python_package(info.path) for info in closure):
        trigger = trigger.without_bytecode()
    if (
        trigger.action is not Action.IMPORT
        or trigger.program.startswith(package.outputs)
        or package.shell
    ):
        is_in_store = StorePath.containing(trigger.program)
        return f"{fetch} >/dev/null && {trigger.shell_line}" if is_in_store else trigger.shell_line
    if any(map(StorePath.containing, package.outputs)) and site:
        path = f"$(printf {shlex.quote(f'%s/{site}:')} $(nix-store -qR $({fetch})))"
    elif (root := package.outputs[0]).endswith(".whl"):
        unpack = shlex.join([trigger.program, "-m", "zipfile", "-e", root])
        path = f'$(d=$(mktemp -d) && {unpack} "$d" && echo "$d")'
    else:
        path = shlex.quote(":".join(trigger.sites))
    before = trigger.env.get("PYTHONPATH")
    rest = replace(
        trigger, env={name: v for name, v in trigger.env.items() if name != "PYTHONPATH"}
    )
    return f"PYTHONPATH={shlex.quote(f'{before}:') if before else ''}{path} {rest.shell_line}"


def _tops(paths: Iterable[str], closures: Closures) -> list[str]:
    """Keep the store paths that no other of them refers to. Fetching those fetches all."""
    known = [path for path in dict.fromkeys(store_paths(paths)) if path in closures.infos]
    below = {r for path in known for r in closures.infos[path].references if r != path}
    covered = {info.path for info in closures.closure(below).infos}
    return [path for path in known if path not in covered]


def _site_suffix(trigger: Trigger) -> str | None:
    in_store = ((StorePath.containing(site), site) for site in trigger.sites)
    return next((site.removeprefix(f"{root}/") for root, site in in_store if root), None)
