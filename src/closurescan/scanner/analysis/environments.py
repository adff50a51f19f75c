"""The environments that packages run in: a development shell, or a NixOS system and its services."""

from closurescan.closure.store.package_files import PackageFiles
from closurescan.closure.store.view import View
from closurescan.imports.installation import (
    installation_of,
    interpreter_in,
    site_folders,
    version_in,
)
from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import follow, on_path, runs_its_arguments
from closurescan.loader.launch.shell import read_shell_settings
from closurescan.loader.launch.units import (
    MANAGERS,
    Command,
    Service,
    is_system,
    read_service,
    services_in,
)
from closurescan.model.findings import Verdict
from closurescan.model.packages import Shell
from closurescan.model.paths import StorePath
from closurescan.model.results import NoteKind
from closurescan.model.text import listed
from closurescan.scanner.analysis.context import ScanContext
from closurescan.scanner.analysis.evidence import Reproducer
from closurescan.scanner.analysis.programs import start_program

DRIVERS = "/run/opengl-driver/lib"


def enter_shell(context: ScanContext, shell: Shell) -> None:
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


def system_root(files: PackageFiles) -> str | None:
    if files.roots and is_system(files.view, files.roots[0]):
        return files.roots[0]
    return None


def log_in(context: ScanContext, root: str) -> None:
    """Take the variables that programs on the system's PATH get in a session."""
    file = f"{root}/etc/set-environment"
    session = read_shell_settings(context.view.text(file), context.env.values, context.view)
    context.env = context.env.after(context.view.real_path(file), session.env)
    if session.doubt:
        message = f"the variables of a session were not fully understood: {session.doubt}"
        context.note(NoteKind.OPAQUE_WRAPPER, message, path=file)
        if session.unknown_variables:
            context.cannot_tell(message)


def check_services(context: ScanContext, root: str) -> None:
    for manager in MANAGERS:
        for name in services_in(context.view, root, manager):
            service = read_service(context.view, root, manager, name)
            if service.unparsed:
                message = (
                    f"{name} cannot be parsed: its {listed(service.unparsed)} has a stray quote"
                )
                context.note(NoteKind.OPAQUE_WRAPPER, message)
                context.cannot_tell(message)
            for command in service.commands:
                _check_command(context, name, service, command)


def _check_command(context: ScanContext, unit: str, service: Service, command: Command) -> None:
    view, (program, *given) = context.view, command.argv
    env, arguments = _from_its_folder(view, service, given)
    path = on_path(view, program, env)
    is_in_system = path and (StorePath.containing(path) or view.is_mounted(view.real_path(path)))
    if path and (is_in_system or runs_its_arguments(path)):
        launch = follow(view, path, env, arguments)
        steps = Reproducer(launch, unit=unit, env=env, arguments=arguments)
        start_program(context, steps, Verdict.AT_RISK if command.may_fail else Verdict.BROKEN)
    else:
        context.note(
            NoteKind.OPAQUE_WRAPPER, f"{unit} starts {program}, which is not in the system"
        )


def _from_its_folder(
    view: View, service: Service, arguments: list[str]
) -> tuple[Environment, tuple[str, ...]]:
    """Spell out what a command finds through a working directory that is part of the system."""
    env, folder = service.env, service.folder
    if not folder or not view.is_mounted(folder):
        return Environment(env), tuple(arguments)
    if "-m" in arguments:
        env = env | {"PYTHONPATH": ":".join(filter(None, (folder, env.get("PYTHONPATH"))))}
    paths = (f"{folder}/{word}" if view.is_file(f"{folder}/{word}") else word for word in arguments)
    return Environment(env), tuple(paths)
