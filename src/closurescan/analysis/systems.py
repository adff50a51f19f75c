"""A NixOS system before it is switched to: its services, its session and its drivers."""

from dataclasses import replace

from closurescan.analysis.context import ScanContext
from closurescan.analysis.evidence import Reproducer
from closurescan.analysis.programs import start_program
from closurescan.launch.environment import Environment
from closurescan.launch.programs import follow, on_path
from closurescan.launch.shell import read_shell_wrapper
from closurescan.launch.units import activation_links, is_system, read_service, services_in
from closurescan.model.paths import StorePath
from closurescan.model.results import NoteKind, Verdict
from closurescan.store.package_files import PackageFiles

DRIVERS = "/run/opengl-driver/lib"


def activated(files: PackageFiles) -> PackageFiles:
    """Show a system as it will be once it runs. Anything else stays as it is."""
    root = system_root(files)
    return (
        replace(files, view=files.view.with_links(activation_links(files.view, root)))
        if root
        else files
    )


def system_root(files: PackageFiles) -> str | None:
    return next((root for root in files.roots[:1] if is_system(files.view, root)), None)


def log_in(context: ScanContext, root: str) -> None:
    """Take the variables that programs on the system's PATH get in a session."""
    file = f"{root}/etc/set-environment"
    session = read_shell_wrapper(
        context.view.text(file), context.env.values, file, (), context.view
    )
    context.env = context.env.after(context.view.real_path(file), session.env)


def check_services(context: ScanContext, root: str) -> None:
    view = context.view
    for name in services_in(view, root):
        try:
            service = read_service(view, root, name)
        except ValueError as error:
            context.note(
                NoteKind.OPAQUE_WRAPPER, f"{name} cannot be parsed, and was not judged: {error}"
            )
            continue
        env = Environment(service.env)
        for (program, *arguments), may_fail in service.commands:
            path = on_path(view, program, env)
            if path and (StorePath.containing(path) or view.is_mounted(view.real_path(path))):
                steps = Reproducer(follow(view, path, env, tuple(arguments)), unit=name, env=env)
                start_program(context, steps, Verdict.AT_RISK if may_fail else Verdict.BROKEN)
            else:
                context.note(
                    NoteKind.OPAQUE_WRAPPER, f"{name} starts {program}, which is not in the system"
                )
