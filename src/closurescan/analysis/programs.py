"""Do the package's programs start?"""

from closurescan.analysis.evidence import Steps
from closurescan.analysis.imports import check_script
from closurescan.analysis.inquiry import Host, Inquiry
from closurescan.imports.installation import is_python
from closurescan.imports.process import SimulatedProcess
from closurescan.launch.programs import Launch, follow, programs_in
from closurescan.model.results import Verdict


def check_programs(inquiry: Inquiry) -> None:
    view, subject = inquiry.view, inquiry.subject
    reached: set[str] = set()
    for root in subject.roots:
        for path in programs_in(view, root):
            launch = follow(view, path, inquiry.env)
            stages = (path, launch.program or path, *(stage for stage, _ in launch.on_the_way))
            reached.update(map(view.real_path, stages))
            _start(inquiry, launch)
            if subject.is_single_file and launch.program is None and launch.doubts:
                inquiry.gaps.append(launch.doubts[-1][1])  # It is all that was asked about.
    # Helpers are started by other programs, in an environment that we cannot know.
    for path, facts in subject.elf_files.items():
        is_program = facts.interpreter and not facts.is_library
        if is_program and view.real_path(path) not in reached and inquiry.is_own(path):
            inquiry.start(follow(view, path, inquiry.env), Verdict.AT_RISK)


def _start(inquiry: Inquiry, launch: Launch) -> None:
    process = inquiry.start(launch)
    if process is None:
        return
    if is_python(launch.program) and launch.arguments:
        check_script(inquiry, launch, process)
    else:
        inquiry.hosts.append(Host(SimulatedProcess(launch, process), Steps(launch)))
