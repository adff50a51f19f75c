"""Do the package's programs start?"""

import os
from dataclasses import replace

from closurescan.closure.runtimes.systems import EVERYDAY_PROGRAMS
from closurescan.closure.store.mounts import PLAIN, Node
from closurescan.closure.store.view import View
from closurescan.imports.installation import is_python
from closurescan.imports.running.capacity import can_execute
from closurescan.loader.launch.programs import Launch, calls_of, follow, programs_in
from closurescan.loader.replay import Replay
from closurescan.model.findings import Verdict
from closurescan.model.loading import Failure, Kind
from closurescan.model.parts import Part
from closurescan.model.paths import package_name_of, short
from closurescan.scanner.analysis.context import LiveProcess, ScanContext
from closurescan.scanner.analysis.evidence import Evidence, Reproducer
from closurescan.scanner.analysis.promises import part_of_program
from closurescan.scanner.analysis.scripts import model_script
from closurescan.scanner.analysis.starts import Start


def check_programs(context: ScanContext) -> None:
    view, files = context.view, context.files
    reached: set[str] = set()
    paths = [path for root in files.roots for path in programs_in(view, root)]
    launches = [follow(view, path, context.env) for path in paths]
    context.tally.present.update(f"start {os.path.basename(path)}" for path in paths)
    starts = {}
    for launch in launches:
        if context.runner and _can_be_started(context, launch):
            starts[launch.started] = Start(context, context.runner, launch)
    for launch in launches:
        path = launch.started
        stages = (path, launch.program or path, *(stage for stage, _ in launch.on_the_way))
        stages += tuple(call.program or path for call in launch.calls)
        reached.update(map(view.real_path, stages))
        is_started = path in starts and not starts[path].is_refused
        is_modelled = not is_started and not context.options.quick
        start_program(context, Reproducer(launch), follows_scripts=is_modelled)
        _check_shebang(context, launch)
        if path in starts:
            starts[path].judge()
    _check_dead_programs(context)
    unfollowed = [launch for launch in launches if launch.program is None and launch.doubts]
    has_any_run = any(start.has_succeeded for start in starts.values())
    is_any_seen = has_any_run or any(launch.program for launch in launches)
    if unfollowed and not is_any_seen and context.python is None:
        wrapper, doubt = unfollowed[0].doubts[-1]
        context.cannot_tell(f"no program of it could be followed: in {short(wrapper)}, {doubt}")
    # Helpers are started by other programs, in an environment that we cannot know.
    for path, facts in files.elf_files.items():
        is_program = facts.interpreter and not facts.is_library
        if is_program and view.real_path(path) not in reached and context.files.is_own(path):
            context.start(Reproducer(follow(view, path, context.env)), Verdict.AT_RISK)


def _check_dead_programs(context: ScanContext) -> None:
    """Look for what is in bin and cannot be started at all, if it is meant to be."""
    view, package = context.view, context.files.package
    if package.is_shell:
        return
    for root in context.files.roots:
        folder = view.find(f"{root}/bin")
        if folder is None or not isinstance(folder.node, dict):
            continue
        for name, node in sorted(folder.node.items()):
            path, start = f"{root}/bin/{name}", f"start {name}"
            why = _why_dead(view, path, node)
            if why is None:
                continue
            context.tally.excused.add(start)
            # Only its exact name shows that a file which cannot start was meant to.
            is_main = name == (package.main_program or package_name_of(root))
            if is_main or start in package.must_work:
                failure = Failure(Kind.START_ERROR, path, detail=why)
                part = Part.MAIN_PROGRAM if is_main else Part.OTHER_PROGRAM
                steps = Reproducer(follow(view, path, context.env))
                evidence = Evidence(failure, Verdict.BROKEN, steps, part=part)
                evidence.worked_before = not is_main
                context.evidence.append(evidence)


def _why_dead(view: View, path: str, node: Node) -> str | None:
    if node == PLAIN:
        return f"{short(path)} is not executable"
    if isinstance(node, str) and not view.exists(path):
        target = os.path.normpath(os.path.join(os.path.dirname(path), node))
        # A link may lead on to a file that only NixOS has, such as a setuid wrapper.
        is_a_link = os.path.basename(target) in view.names_in(os.path.dirname(target))
        if view.is_mounted(target) and not is_a_link:
            return f"{short(path)} is a link to {short(target)}, which is not installed"
    return None


def _can_be_started(context: ScanContext, launch: Launch) -> bool:
    facts = context.view.facts(launch.program or "")
    if not context.tries_everything or (facts and not can_execute(facts.abi)):
        return False
    return _absent_interpreter(context, launch) is None


def _absent_interpreter(context: ScanContext, launch: Launch) -> str | None:
    """Name the interpreter of a #! line that no machine is sure to have."""
    if launch.unmet_shebang is None:
        return None
    interpreter = launch.unmet_shebang[1]
    if interpreter == "/bin/sh" or interpreter in EVERYDAY_PROGRAMS:
        return None
    is_main = part_of_program(context, launch.started) is Part.MAIN_PROGRAM
    if "/" in interpreter:
        # One that this machine has outside its system's folders was put there for the purpose.
        is_local = os.path.isfile(interpreter) and not interpreter.startswith(("/usr/", "/bin/"))
        counts = is_main or not is_local
    else:
        # `env` looks on the user's PATH. A package has to bring what its main program needs.
        counts = is_main and context.files.is_from_the_store
    return interpreter if counts else None


def _check_shebang(context: ScanContext, launch: Launch) -> None:
    if launch.unmet_shebang and (absent := _absent_interpreter(context, launch)):
        interpreter = absent.replace("\r", "^M")  # as bash shows it
        script = context.view.real_path(launch.unmet_shebang[0])
        detail = f"{interpreter}: bad interpreter"
        if "/" not in interpreter:
            detail = f"env: {interpreter}: No such file or directory"
        failure = Failure(Kind.START_ERROR, script, detail=detail)
        part = part_of_program(context, launch.started)
        context.evidence.append(Evidence(failure, Verdict.BROKEN, Reproducer(launch), part=part))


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
    context: ScanContext,
    steps: Reproducer,
    severity: Verdict = Verdict.BROKEN,
    *,
    follows_scripts: bool = True,
) -> None:
    """Start it in the loader model, and each program that its scripts call."""
    if steps.launch is None:
        return
    for launch in (steps.launch, *calls_of(context.view, steps.launch)):
        its_steps = replace(steps, launch=launch)
        process = context.start(its_steps, Verdict.AT_RISK if launch.may_fail else severity)
        if process is None:
            continue
        if not (is_python(launch.program) and launch.arguments):
            context.processes.append(LiveProcess(Replay(process), its_steps))
        elif follows_scripts and not launch.may_fail:
            model_script(context, its_steps, launch, process)
