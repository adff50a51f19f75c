"""The environment that entering a development shell would give."""

from closurescan.imports.installation import (
    installation_of,
    interpreter_in,
    site_folders,
    version_in,
)
from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import follow
from closurescan.loader.launch.shell import read_shell_settings
from closurescan.model.packages import Shell
from closurescan.model.results import NoteKind
from closurescan.scanner.analysis.context import ScanContext


def enter(context: ScanContext, shell: Shell) -> None:
    """Set the context's variables as the shell's inputs, attributes and hook would."""
    view, env = context.view, context.env.values | dict(shell.variables)
    pythons = filter(None, (interpreter_in(view, root) for root in shell.paths))
    versions = {
        installation_of(view, follow(view, python, Environment())).version for python in pythons
    }
    sites = [
        site
        for root in shell.paths
        for site in site_folders(view, root)
        if version_in(site) in versions
    ]
    programs = [f"{root}/bin" for root in shell.paths if view.is_folder(f"{root}/bin")]
    for name, folders in (
        ("PYTHONPATH", [env.get("PYTHONPATH"), *sites]),
        ("PATH", [*programs, env.get("PATH")]),
    ):
        if any(folders):
            env[name] = ":".join(filter(None, folders))
    hook = read_shell_settings(shell.hook, {"IN_NIX_SHELL": "impure", **env}, view, shell.folder)
    context.env = Environment(hook.env)
    if hook.doubt:
        message = f"its shellHook was not fully understood: {hook.doubt}"
        context.note(NoteKind.OPAQUE_WRAPPER, message)
    if hook.unknown_variables:
        context.cannot_tell(f"only running the shellHook gives its variables: {hook.doubt}")
    if context.files.package.is_shell and not shell.inputs:
        context.cannot_tell("the shell has no inputs to judge")
