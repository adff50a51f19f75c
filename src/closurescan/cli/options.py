"""The options that several commands share."""

import os
import re
from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Option

from closurescan.cli.command import pairs_in, repeatable
from closurescan.cli.status import FailOn
from closurescan.errors import UsageError
from closurescan.loader.launch.environment import DECISIVE_VARIABLES
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Env = Annotated[
    list[str], repeatable("--env", metavar="NAME=VALUE", help="Set a variable in the process.")
]
InheritEnv = Annotated[
    bool, Option("--inherit-env", help="Take the loader's and Python's variables from this shell.")
]
NoRun = Annotated[bool, Option("--no-run", help="Run no scanned code: model the imports.")]
PreloadFile = Annotated[
    str | None, Option("--preload-file", metavar="FILE", help="In place of /etc/ld-nix.so.preload.")
]
PublishErrors = Annotated[
    bool,
    Option("--publish-errors", help="Show errors also where they could quote a private setting."),
]
Trusted = Annotated[
    bool, Option("--trusted", help="Go on without a sandbox: the revisions can be trusted.")
]
Db = Annotated[
    str | None,
    Option("--db", metavar="FILE", help="The history.", show_default="under XDG_DATA_HOME"),
]
RunName = Annotated[str | None, Argument(metavar="RUN", show_default="the latest")]
Against = Annotated[
    str | None,
    Option("--against", metavar="RUN", help="Compare with it.", show_default="the one before"),
]
SiteUrl = Annotated[
    str | None, Option("--site-url", metavar="URL", help="Where the report is published.")
]
Jobs = Annotated[
    int | None,
    Option(
        "-j",
        "--jobs",
        min=1,
        metavar="N",
        help="Evaluators and workers.",
        show_default="by cores and memory",
    ),
]
FailOnOption = Annotated[FailOn, Option("--fail-on", help="What gives exit status 1.")]
Changed = Annotated[
    str | None,
    Option(
        "--changed",
        metavar="FILE",
        help="Take only these attributes: changed-paths.json, or one to a line. - is stdin.",
    ),
]
SuppressionsFile = Annotated[
    str | None, Option("--suppressions", metavar="FILE", help="A TOML file of accepted findings.")
]


def nix_options(
    *,
    file: Annotated[
        str | None, Option("-f", "--file", metavar="FILE", help="Look attributes up in this file.")
    ] = None,
    include: Annotated[
        list[str], repeatable("-I", "--include", metavar="PATH", help="Add to Nix's search path.")
    ],
    arg: Annotated[list[str], repeatable("--arg", metavar="NAME EXPR", help="Pass an argument.")],
    argstr: Annotated[
        list[str], repeatable("--argstr", metavar="NAME TEXT", help="Pass a string.")
    ],
    option: Annotated[
        list[str], repeatable("--option", metavar="NAME VALUE", help="Set one of Nix's settings.")
    ],
    override_input: Annotated[
        list[str],
        repeatable("--override-input", metavar="NAME REF", help="Override a flake input."),
    ],
    system: Annotated[
        list[str], repeatable("--system", metavar="SYSTEM", help="Evaluate for this system.")
    ],
    store: Annotated[str | None, Option("--store", metavar="URI", help="The Nix store.")] = None,
    impure: Annotated[bool, Option("--impure", help="Allow impure evaluation of flakes.")] = False,
    nix: Annotated[
        str | None, Option("--nix", metavar="PATH", help="The Nix or Lix to run.")
    ] = None,
    from_cache: Annotated[
        list[str],
        repeatable(
            "--from-cache", metavar="URL", help="Read from this cache, not the substituters."
        ),
    ],
    eval_timeout: Annotated[
        int | None,
        Option(
            "--eval-timeout",
            min=1,
            metavar="SECONDS",
            help="For each attribute.",
            show_default="600; in a sweep 60",
        ),
    ] = None,
    eval_memory: Annotated[
        int, Option("--eval-memory", min=16, metavar="MIB", help="For each evaluator of a sweep.")
    ] = NixOptions.eval_memory,
) -> NixOptions:
    """Options for Nix."""
    return NixOptions(
        file=file,
        include=tuple(include),
        arg=pairs_in(arg),
        argstr=pairs_in(argstr),
        option=pairs_in(option),
        override_input=pairs_in(override_input),
        system=",".join(system) or None,
        store=store,
        impure=impure,
        nix=nix,
        from_cache=tuple(from_cache),
        eval_timeout=eval_timeout,
        eval_memory=eval_memory,
    )


def scan_options(
    *,
    imports: Annotated[
        list[str],
        repeatable("--import", metavar="MOD,MOD", help="Judge exactly these imports, in order."),
    ],
    env: Env,
    inherit_env: InheritEnv = False,
    preload_file: PreloadFile = None,
    plugins: Annotated[
        list[str],
        repeatable("--plugins", metavar="DIR", help="Load each library there into each process."),
    ],
    python: Annotated[
        str | None, Option("--python", metavar="PATH", help="The Python for a wheel or a folder.")
    ] = None,
    shell: Annotated[
        str | None,
        Option("--shell", metavar="SHELL", help="Judge it inside this development shell."),
    ] = None,
    symbols: Annotated[bool, Option("--symbols", help="Bind the symbols of every file.")] = False,
    build: Annotated[bool, Option("--build", help="Build what no cache has.")] = False,
    no_run: NoRun = False,
    quick: Annotated[
        bool, Option("--quick", help="Import no submodule, and start no program.")
    ] = False,
    verify: Annotated[
        bool, Option("--verify", help="Insist on a run, and start services that are to fail too.")
    ] = False,
    verify_timeout: Annotated[
        int,
        Option("--run-timeout", "--verify-timeout", min=1, metavar="SECONDS", help="For each run."),
    ] = ScanOptions.verify_timeout,
) -> ScanOptions:
    """Options for the scan."""
    if verify and no_run:
        raise UsageError("--verify runs code, so it cannot go with --no-run")
    modules = []
    for names in imports:
        modules += [name.strip() for name in names.split(",")]
    for module in modules:
        if not all(part.isidentifier() for part in module.split(".")):
            raise UsageError(f"--import: '{module}' is not a module name")
    return ScanOptions(
        imports=tuple(modules),
        env=environment(env, inherit=inherit_env),
        plugins=tuple(existing("--plugins", folder) for folder in plugins),
        preload_file=existing_if_given("--preload-file", preload_file),
        python=existing_if_given("--python", python),
        run=not no_run,
        shell=shell,
        symbols=symbols,
        build=build,
        quick=quick,
        verify=verify,
        verify_timeout=verify_timeout,
    )


NixFlags = Annotated[NixOptions, nix_options]
ScanFlags = Annotated[ScanOptions, scan_options]


def environment(settings: Sequence[str], *, inherit: bool) -> dict[str, str]:
    values = {}
    if inherit:
        names = (*DECISIVE_VARIABLES, "PATH")
        values = {name: os.environ[name] for name in names if name in os.environ}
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


def existing_if_given(flag: str, path: str | None) -> str | None:
    return existing(flag, path) if path else None


def web_address(flag: str, url: str | None) -> str | None:
    if url is not None and not url.startswith(("http://", "https://")):
        raise UsageError(f"{flag} must be an http or https URL")
    return url
