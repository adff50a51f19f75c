"""Do the package's programs start?"""

from closurescan.analysis.context import LiveProcess, ScanContext
from closurescan.analysis.evidence import Reproducer
from closurescan.analysis.imports import check_script
from closurescan.imports.installation import is_python
from closurescan.imports.process import SimulatedProcess
from closurescan.launch.programs import Launch, follow, programs_in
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
            reached.update(map(view.real_path, stages))
            start_program(context, Reproducer(launch))
            launches.append(launch)
    unfollowed = [launch for launch in launches if launch.program is None and launch.doubts]
    if unfollowed and not any(launch.program for launch in launches) and context.python is None:
        wrapper, doubt = unfollowed[0].doubts[-1]
        context.gaps.append(f"no program of it could be followed: in {short(wrapper)}, {doubt}")
    # Helpers are started by other programs, in an environment that we cannot know.
    for path, facts in files.elf_files.items():
        is_program = facts.interpreter and not facts.is_library
        if is_program and view.real_path(path) not in reached and context.is_own(path):
            context.start(Reproducer(follow(view, path, context.env)), Verdict.AT_RISK)


def start_program(
    context: ScanContext, steps: Reproducer, severity: Verdict = Verdict.BROKEN
) -> None:
    launch, process = steps.launch, context.start(steps, severity)
    if launch is None or process is None:
        return
    if is_python(launch.program) and launch.arguments:
        check_script(context, steps, launch, process)
    else:
        context.processes.append(LiveProcess(SimulatedProcess(launch, process), steps))
