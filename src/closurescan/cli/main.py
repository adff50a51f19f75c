"""The entry point: picks the command, and turns each way of ending into an exit status."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, NoReturn

from closurescan import __version__
from closurescan.cli.signals import ending_on_signals
from closurescan.errors import ClosurescanError, UsageError

if TYPE_CHECKING:
    import typer

# Each command, with the example that its help shows.
COMMANDS = {
    "scan": "python3Packages.torchvision --import torchvision,scipy.optimize",
    "forecast": "python3Packages -f . --toolchains",
    "review": "master --arg config '{ cudaSupport = true; }' --format markdown",
    "fix": "python3Packages.jax --build -o fix.nix",
    "graph": "python3Packages.jax --format tree",
    "trace": "./prog --dlopen plugin.so:lazy,global",
    "explain": "build.log",
    "sweep": "python3Packages -f . --label before",
    "diff": "previous latest --format markdown",
    "history": "export latest -o baseline.json",
    "bisect": "python3Packages.jax --good v1 --bad master -C ~/nixpkgs",
    "report": "-o site",
    "check": ".attrs.json --hydra",
    "nightly": "nightly.toml",
    "notify": "--config nightly.toml --dry-run",
    "bot": "--config nightly.toml",
    "portability": "dist/x.whl --on rhel-8",
    "inspect": "python3Packages.torch --build-flags",
}
_HELP = """Find the shared-library clashes that ldd cannot see.

Without a command it scans: closurescan python3Packages.torchvision

Exit status: 0 nothing found, 1 something broken or at risk, 2 bad usage, 3 something unknown,
70 a bug in closurescan.
"""
_CRASHED = 70  # EX_SOFTWARE in sysexits.h


def main() -> NoReturn:
    # A scan makes millions of objects and keeps most. Looking among them for cycles, as it goes
    # and again at exit, took a fifth of its time.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    try:
        with ending_on_signals():
            _run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    except ClosurescanError as error:
        _fail(str(error), error.exit_status)
    except (OSError, MemoryError) as error:
        _fail(str(error) or "out of memory", 3)
    except Exception:
        # Scripts read status 1, Python's own, as a finding, and 3 as an incomplete run.
        import traceback

        traceback.print_exc()
        _fail("that is a bug in closurescan; please report it", _CRASHED)
    sys.exit(0)


def _run(argv: list[str]) -> None:
    from closurescan.cli.argv import lift_pairs, mistyped_command, with_command

    words = with_command(lift_pairs(argv), COMMANDS, default="scan")
    completing = "_CLOSURESCAN_COMPLETE" in os.environ
    # Loading only the command that is asked for keeps start-up short.
    wanted = words[:1] if words and words[0] in COMMANDS and not completing else list(COMMANDS)
    if completing:
        _complete_as_scan()
    meant = mistyped_command(argv, COMMANDS)
    try:
        _application(wanted)(words, prog_name="closurescan")
    except ClosurescanError as error:
        if meant:
            raise UsageError(
                f"did you mean {meant}? As a package, {argv[0]} fails: {error}"
            ) from None
        raise
    except SystemExit as ended:
        if meant and ended.code == UsageError.exit_status:
            _fail(f"there is no command {argv[0]}; did you mean {meant}?", ended.code)
        raise


def _application(names: list[str]) -> "typer.Typer":
    import typer

    from closurescan.cli.help import PlainHelp

    application = typer.Typer(
        no_args_is_help=True,
        add_completion=len(names) > 1,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )

    def show_version(asked: bool) -> None:
        if asked:
            print(f"closurescan {__version__}")
            raise typer.Exit

    version = typer.Option(
        "--version", callback=show_version, is_eager=True, help="Show the version."
    )

    @application.callback(help=_HELP)
    def program(_: Annotated[bool, version] = False) -> None:
        pass

    for name in names:
        command = import_module(f"closurescan.cli.{name}").command
        example = f"\b\nExample: closurescan {name} {COMMANDS[name]}"  # \b stops rewrapping.
        if isinstance(command, typer.Typer):
            application.add_typer(command, name=name, epilog=example)
        else:
            application.command(name, cls=PlainHelp, epilog=example)(command)
    return application


def _complete_as_scan() -> None:
    """The shell passes its words in variables, where `scan` may have been left out as well."""
    for variable in ("COMP_WORDS", "_TYPER_COMPLETE_ARGS"):
        text = os.environ.get(variable, "")
        words = text.split()
        is_past_command = len(words) > 2 or (len(words) == 2 and words[1].startswith("-"))
        if is_past_command and words[1] not in COMMANDS:
            os.environ[variable] = text.replace(words[0], f"{words[0]} scan", 1)
            if variable == "COMP_WORDS":
                os.environ["COMP_CWORD"] = str(int(os.environ.get("COMP_CWORD", "0")) + 1)


def _fail(message: str, status: int) -> NoReturn:
    from closurescan.cli.output import say

    say(f"error: {message}")
    sys.exit(status)
