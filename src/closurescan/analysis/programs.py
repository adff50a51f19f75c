"""Do the package's programs start?"""

from dataclasses import replace

from closurescan.analysis.context import LiveProcess, ScanContext
from closurescan.analysis.evidence import Reproducer
from closurescan.analysis.promises import Part, part_of_program
from closurescan.analysis.scripts import check_script
from closurescan.imports.installation import is_python
from closurescan.launch.programs import Launch, calls_of, follow, programs_in
from closurescan.loader.replay import Replay
from closurescan.model.paths import short
from closurescan.model.results import Verdict


def check_programs(context: ScanContext) -> None:
    view, files = context.view, context.files
    reached: set[str] = set()
    launches: list[Launch] = []
    for root in files.roots:
        for path in programs_in(view, root):
            launch = follow(view, path, context.env)
            stages = (path, launch.program or path, *(stage for stage, _ in launch.on_the_way))
            stages += tuple(call.program or path for call in launch.calls)
            reached.update(map(view.real_path, stages))
            start_program(context, Reproducer(launch))
            launches.append(launch)
    unfollowed = [launch for launch in launches if launch.program is None and launch.doubts]
    if unfollowed and not any(launch.program for launch in launches) and context.python is None:
        wrapper, doubt = unfollowed[0].doubts[-1]
        context.cannot_tell(f"no program of it could be followed: in {short(wrapper)}, {doubt}")
    # Helpers are started by other programs, in an environment that we cannot know.
    for path, facts in files.elf_files.items():
        is_program = facts.interpreter and not facts.is_library
        if is_program and view.real_path(path) not in reached and context.files.is_own(path):
            context.start(Reproducer(follow(view, path, context.env)), Verdict.AT_RISK)


def wrapper_of_application(context: ScanContext) -> Launch | None:
    """Nobody imports an application's modules but its own programs, which set variables first."""
    files, python = context.files, context.python
    package = files.package
    is_library = package.interpreter is not None and package.main_program is None
    if is_library or package.shell or python is None or not python.installation.is_assembled:
        return None
    paths = [path for root in files.roots for path in programs_in(context.view, root)]
    paths.sort(key=lambda path: part_of_program(context, path) is not Part.MAIN_PROGRAM)
    for path in paths:
        launch = follow(context.view, path, context.env)
        if is_python(launch.program) and launch.env.values != context.env.values:
            return launch
    return None


def start_program(
    context: ScanContext, steps: Reproducer, severity: Verdict = Verdict.BROKEN
) -> None:
    """Start it, and each program that its scripts call."""
    if steps.launch is None:
        return
    _start_one(context, steps, steps.launch, severity)
    for call in calls_of(context.view, steps.launch):
        its_severity = Verdict.AT_RISK if call.may_fail else severity
        _start_one(context, replace(steps, launch=call), call, its_severity)


def _start_one(context: ScanContext, steps: Reproducer, launch: Launch, severity: Verdict) -> None:
    process = context.start(steps, severity)
    if process and is_python(launch.program) and launch.arguments:
        if not launch.may_fail:
            check_script(context, steps, launch, process)
    elif process:
        context.processes.append(LiveProcess(Replay(process), steps))
