"""The options that several commands share."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from closurescan.cli.argv import pairs
from closurescan.cli.status import FailOn
from closurescan.errors import UsageError
from closurescan.launch.environment import DECISIVE_VARIABLES
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions

Command = Callable[..., None]


def option(*names: str, help: str, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, **settings)


Many = list[str] | None
Json = Annotated[bool, option("--json", help="Print JSON.")]
Target = Annotated[
    str,
    typer.Argument(
        metavar="TARGET", help="An attribute, flake#attribute, store path, folder, wheel or file."
    ),
]
Env = Annotated[Many, option("--env", metavar="NAME=VALUE", help="Set a variable in the process.")]
InheritEnv = Annotated[
    bool, option("--inherit-env", help="Take LD_* and PYTHONPATH from this shell.")
]
NoRun = Annotated[bool, option("--no-run", help="Run no scanned code: model the imports.")]
PreloadFile = Annotated[
    str | None, option("--preload-file", metavar="FILE", help="In place of /etc/ld-nix.so.preload.")
]
Db = Annotated[
    str | None, option("--db", metavar="FILE", help="The history. [default: under XDG_DATA_HOME]")
]
RunArgument = Annotated[
    str | None, typer.Argument(metavar="RUN", help="A run's label or id. [default: latest]")
]
Against = Annotated[
    str | None,
    option("--against", metavar="RUN", help="Compare with it. [default: the one before]"),
]
SiteUrl = Annotated[
    str | None, option("--site-url", metavar="URL", help="Where the report is published.")
]
Jobs = Annotated[
    int | None,
    option("-j", "--jobs", metavar="N", min=1, help="Evaluators and workers. [default: cores]"),
]
FailOnOption = Annotated[FailOn, option("--fail-on", help="The least that gives exit status 1.")]
SuppressionsFile = Annotated[
    str | None, option("--suppressions", metavar="FILE", help="A TOML file of accepted findings.")
]


def with_groups(**groups: Callable[..., object]) -> Callable[[Command], Command]:
    """Each named parameter stands for all the options of its group, and gets what that returns."""

    def decorate(command: Command) -> Command:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}
        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        everything = [*own, *(p for parameters in members.values() for p in parameters.values())]

        @functools.wraps(command)
        def expanded(**given: Any) -> None:
            made = {
                n: groups[n](**{p: given.pop(p) for p in names}) for n, names in members.items()
            }
            command(**given, **made)

        keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in everything]
        expanded.__annotations__ = {p.name: p.annotation for p in everything}
        vars(expanded)["__signature__"] = inspect.Signature(keywords)
        return expanded

    return decorate


def nix_options(
    file: Annotated[
        str | None, option("-f", "--file", metavar="FILE", help="Look attributes up in this file.")
    ] = None,
    include: Annotated[
        Many, option("-I", "--include", metavar="PATH", help="Add to Nix's search path.")
    ] = None,
    arg: Annotated[Many, option("--arg", metavar="NAME EXPR", help="Pass an argument.")] = None,
    argstr: Annotated[Many, option("--argstr", metavar="NAME TEXT", help="Pass a string.")] = None,
    setting: Annotated[
        Many, option("--option", metavar="NAME VALUE", help="Set one of Nix's settings.")
    ] = None,
    override_input: Annotated[
        Many, option("--override-input", metavar="NAME REF", help="Override a flake input.")
    ] = None,
    system: Annotated[
        Many, option("--system", metavar="SYSTEM", help="Evaluate for this system.")
    ] = None,
    store: Annotated[str | None, option("--store", metavar="URI", help="The Nix store.")] = None,
    impure: Annotated[bool, option("--impure", help="Allow impure evaluation of flakes.")] = False,
    nix_program: Annotated[
        str | None, option("--nix", metavar="PATH", help="The Nix or Lix to run.")
    ] = None,
    from_cache: Annotated[
        Many,
        option("--from-cache", metavar="URL", help="Read from this cache, not the substituters."),
    ] = None,
    eval_timeout: Annotated[
        int | None,
        option(
            "--eval-timeout",
            metavar="SECONDS",
            min=1,
            help="For each attribute. [default: 600; in a sweep 60]",
        ),
    ] = None,
    eval_memory: Annotated[
        int, option("--eval-memory", metavar="MIB", min=16, help="For each evaluator of a sweep.")
    ] = NixOptions.eval_memory,
) -> NixOptions:
    return NixOptions(
        file=file,
        include=tuple(include or ()),
        arg=pairs(arg),
        argstr=pairs(argstr),
        option=pairs(setting),
        override_input=pairs(override_input),
        system=",".join(system or ()) or None,
        store=store,
        impure=impure,
        nix=nix_program,
        from_cache=tuple(from_cache or ()),
        eval_timeout=eval_timeout,
        eval_memory=eval_memory,
    )


def scan_options(
    imports: Annotated[
        Many, option("--import", metavar="MOD,MOD", help="Judge exactly these imports, in order.")
    ] = None,
    env: Env = None,
    inherit_env: InheritEnv = False,
    preload_file: PreloadFile = None,
    plugins: Annotated[
        Many, option("--plugins", metavar="DIR", help="Load each library there into each process.")
    ] = None,
    python: Annotated[
        str | None, option("--python", metavar="PATH", help="The Python for a wheel or a folder.")
    ] = None,
    shell: Annotated[
        str | None,
        option("--shell", metavar="SHELL", help="Judge it inside this development shell."),
    ] = None,
    symbols: Annotated[bool, option("--symbols", help="Bind the symbols of every file.")] = False,
    build: Annotated[bool, option("--build", help="Build what no cache has.")] = False,
    no_run: NoRun = False,
    verify: Annotated[
        bool, option("--verify", help="Insist on a run, and start programs that are to fail too.")
    ] = False,
    verify_timeout: Annotated[
        int,
        option("--run-timeout", "--verify-timeout", metavar="SECONDS", min=1, help="For each run."),
    ] = ScanOptions.verify_timeout,
) -> ScanOptions:
    if verify and no_run:
        raise UsageError("--verify runs code, so it cannot go with --no-run")
    modules = tuple(name.strip() for names in imports or () for name in names.split(","))
    for module in modules:
        if not all(part.isidentifier() for part in module.split(".")):
            raise UsageError(f"--import: '{module}' is not a module name")
    return ScanOptions(
        imports=modules,
        env=environment(env, inherit=inherit_env),
        plugins=tuple(existing("--plugins", folder) for folder in plugins or ()),
        preload_file=preload_file and existing("--preload-file", preload_file),
        python=python and existing("--python", python),
        shell=shell,
        symbols=symbols,
        build=build,
        run=not no_run,
        verify=verify,
        verify_timeout=verify_timeout,
    )


def environment(settings: Many, *, inherit: bool) -> dict[str, str]:
    inherited = (*DECISIVE_VARIABLES, "PATH") if inherit else ()
    values = {name: os.environ[name] for name in inherited if name in os.environ}
    for setting in settings or ():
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
