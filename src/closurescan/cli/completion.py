"""Tab completion. Click writes the shell's script, and answers its questions."""

import os
from pathlib import Path

import click

from closurescan.errors import UsageError

_VARIABLE = "_CLOSURESCAN_COMPLETE"
# Under the home folder: where each shell's script goes, and the start-up file that has to name it.
_PLACES = {
    "bash": (".bash_completions/closurescan.sh", ".bashrc"),
    "zsh": (".zfunc/_closurescan", ".zshrc"),
    "fish": (".config/fish/completions/closurescan.fish", None),
}
_LOADERS = {
    "bash": "source ~/.bash_completions/closurescan.sh",
    "zsh": "fpath+=~/.zfunc; autoload -Uz compinit; compinit",
}


def is_asked_for() -> bool:
    return _VARIABLE in os.environ


def answer(program: click.Command) -> int:
    from click.shell_completion import shell_complete

    return shell_complete(program, {}, "closurescan", _VARIABLE, os.environ[_VARIABLE])


def _script(program: click.Command) -> tuple[str, str]:
    """Return the name of the user's shell, and the script for it."""
    from click.shell_completion import get_completion_class

    shell = os.path.basename(os.environ.get("SHELL", ""))
    kind = get_completion_class(shell) if shell in _PLACES else None
    if kind is None:
        raise UsageError(f"completion needs SHELL to be bash, zsh or fish, and it is '{shell}'")
    return shell, kind(program, {}, "closurescan", _VARIABLE).source()


def _show(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        click.echo(_script(context.command)[1])
        context.exit()


def _install(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if not asked or context.resilient_parsing:
        return
    shell, script = _script(context.command)
    place, start_up = _PLACES[shell]
    file = Path.home() / place
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(script, encoding="utf-8")
    if start_up:
        with open(Path.home() / start_up, "a+b") as lines:
            lines.seek(0)
            if _LOADERS[shell].encode() not in lines.read():
                lines.write(f"\n{_LOADERS[shell]}\n".encode())
    click.echo(f"wrote {file}; it takes effect in the next shell that you start")
    context.exit()


OPTIONS = [
    click.Option([flag], is_flag=True, expose_value=False, callback=callback, help=text)
    for flag, callback, text in (
        ("--install-completion", _install, "Set up tab completion for your shell."),
        ("--show-completion", _show, "Print the completion script for your shell."),
    )
]
