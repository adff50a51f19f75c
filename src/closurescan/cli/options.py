"""The options that several commands share."""

import os
import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any

import click
from click import IntRange, option

from closurescan.cli.status import FailOn
from closurescan.errors import UsageError
from closurescan.launch.environment import DECISIVE_VARIABLES
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def switch(*names: str, help: str) -> Decorator:
    return option(*names, is_flag=True, help=help)


def repeated(*names: str, metavar: str, help: str) -> Decorator:
    """The option takes as many values as its metavar has words."""
    return option(*names, metavar=metavar, nargs=len(metavar.split()), multiple=True, help=help)


def number(*names: str, least: int = 1, metavar: str = "N", **settings: Any) -> Decorator:
    return option(*names, type=IntRange(min=least), metavar=metavar, **settings)


def choice(*names: str, default: StrEnum, help: str) -> Decorator:
    kind = type(default)
    return option(
        *names,
        type=click.Choice([member.value for member in kind]),
        default=default.value,
        show_default=True,
        callback=lambda _, __, value: kind(value),
        help=help,
    )


json_option = switch("--json", "as_json", help="Print JSON.")
env_option = repeated("--env", metavar="NAME=VALUE", help="Set a variable in the process.")
inherit_env_option = switch(
    "--inherit-env", help="Take the loader's and Python's variables from this shell."
)
no_run_option = switch("--no-run", help="Run no scanned code: model the imports.")
preload_option = option(
    "--preload-file", metavar="FILE", help="In place of /etc/ld-nix.so.preload."
)
publish_errors_option = switch(
    "--publish-errors", help="Show errors also where they could quote a private setting."
)
trusted_option = switch("--trusted", help="Go on without a sandbox: the revisions can be trusted.")
db_option = option("--db", metavar="FILE", help="The history. [default: under XDG_DATA_HOME]")
run_argument = click.argument("run", required=False)
against_option = option(
    "--against", metavar="RUN", help="Compare with it. [default: the one before]"
)
site_url_option = option("--site-url", metavar="URL", help="Where the report is published.")
jobs_option = number("-j", "--jobs", help="Evaluators and workers. [default: by cores and memory]")
fail_on_option = choice("--fail-on", default=FailOn.AT_RISK, help="What gives exit status 1.")
changed_option = option(
    "--changed",
    metavar="FILE",
    help="Take only these attributes: changed-paths.json, or one to a line. - is stdin.",
)
suppressions_option = option(
    "--suppressions", metavar="FILE", help="A TOML file of accepted findings."
)


@click.command()
@option("-f", "--file", metavar="FILE", help="Look attributes up in this file.")
@repeated("-I", "--include", metavar="PATH", help="Add to Nix's search path.")
@repeated("--arg", metavar="NAME EXPR", help="Pass an argument.")
@repeated("--argstr", metavar="NAME TEXT", help="Pass a string.")
@repeated("--option", metavar="NAME VALUE", help="Set one of Nix's settings.")
@repeated("--override-input", metavar="NAME REF", help="Override a flake input.")
@repeated("--system", metavar="SYSTEM", help="Evaluate for this system.")
@option("--store", metavar="URI", help="The Nix store.")
@switch("--impure", help="Allow impure evaluation of flakes.")
@option("--nix", metavar="PATH", help="The Nix or Lix to run.")
@repeated("--from-cache", metavar="URL", help="Read from this cache, not the substituters.")
@number(
    "--eval-timeout", metavar="SECONDS", help="For each attribute. [default: 600; in a sweep 60]"
)
@number(
    "--eval-memory",
    least=16,
    metavar="MIB",
    default=NixOptions.eval_memory,
    show_default=True,
    help="For each evaluator of a sweep.",
)
def nix_options(system: Sequence[str], **given: Any) -> NixOptions:
    """Options for Nix."""
    return NixOptions(system=",".join(system) or None, **given)


@click.command()
@repeated("--import", "imports", metavar="MOD,MOD", help="Judge exactly these imports, in order.")
@env_option
@inherit_env_option
@preload_option
@repeated("--plugins", metavar="DIR", help="Load each library there into each process.")
@option("--python", metavar="PATH", help="The Python for a wheel or a folder.")
@option("--shell", metavar="SHELL", help="Judge it inside this development shell.")
@switch("--symbols", help="Bind the symbols of every file.")
@switch("--build", help="Build what no cache has.")
@no_run_option
@switch("--verify", help="Insist on a run, and start programs that are to fail too.")
@number(
    "--run-timeout",
    "--verify-timeout",
    "verify_timeout",
    metavar="SECONDS",
    default=ScanOptions.verify_timeout,
    show_default=True,
    help="For each run.",
)
def scan_options(
    imports: Sequence[str],
    env: Sequence[str],
    inherit_env: bool,
    preload_file: str | None,
    plugins: Sequence[str],
    python: str | None,
    no_run: bool,
    **given: Any,
) -> ScanOptions:
    """Options for the scan."""
    if given["verify"] and no_run:
        raise UsageError("--verify runs code, so it cannot go with --no-run")
    modules = tuple(name.strip() for names in imports for name in names.split(","))
    for module in modules:
        if not all(part.isidentifier() for part in module.split(".")):
            raise UsageError(f"--import: '{module}' is not a module name")
    return ScanOptions(
        imports=modules,
        env=environment(env, inherit=inherit_env),
        plugins=tuple(existing("--plugins", folder) for folder in plugins),
        preload_file=preload_file and existing("--preload-file", preload_file),
        python=python and existing("--python", python),
        run=not no_run,
        **given,
    )


def environment(settings: Sequence[str], *, inherit: bool) -> dict[str, str]:
    inherited = (*DECISIVE_VARIABLES, "PATH") if inherit else ()
    values = {name: os.environ[name] for name in inherited if name in os.environ}
    for setting in settings:
        if not re.match(r"[A-Za-z_]\w*=", setting):
            raise UsageError(f"--env takes NAME=VALUE, not '{setting}'")
        name, _, value = setting.partition("=")
        values[name] = value
    return values


def existing(flag: str, path: str) -> str:
    if not os.path.exists(path):
        raise UsageError(f"{flag} {path}: no such file or folder")
    return os.path.abspath(path)


def web_address(flag: str, url: str | None) -> str | None:
    if url is not None and not url.startswith(("http://", "https://")):
        raise UsageError(f"{flag} must be an http or https URL")
    return url
