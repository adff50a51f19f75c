"""Do the package's programs start?"""

from closurescan.analysis.context import LiveProcess, ScanContext
from closurescan.analysis.evidence import Reproducer
from closurescan.analysis.imports import check_script
from closurescan.imports.installation import is_python
from closurescan.imports.process import SimulatedProcess
from closurescan.launch.programs import Launch, follow, programs_in
from closurescan.model.results import Verdict


def check_programs(context: ScanContext) -> None:
    view, files = context.view, context.files
    reached: set[str] = set()
    for root in files.roots:
        for path in programs_in(view, root):
            launch = follow(view, path, context.env)
            stages = (path, launch.program or path, *(stage for stage, _ in launch.on_the_way))
            reached.update(map(view.real_path, stages))
            _start(context, launch)
            if files.is_single_file and launch.program is None and launch.doubts:
                context.gaps.append(launch.doubts[-1][1])  # It is all that was asked about.
    # Helpers are started by other programs, in an environment that we cannot know.
    for path, facts in files.elf_files.items():
        is_program = facts.interpreter and not facts.is_library
        if is_program and view.real_path(path) not in reached and context.is_own(path):
            context.start(follow(view, path, context.env), Verdict.AT_RISK)


def _start(context: ScanContext, launch: Launch) -> None:
    process = context.start(launch)
    if process is None:
        return
    if is_python(launch.program) and launch.arguments:
        check_script(context, launch, process)
    else:
        context.processes.append(LiveProcess(SimulatedProcess(launch, process), Reproducer(launch)))
