"""Holds the evidence against real runs, and merges it into a finding for each provider and victim."""

from dataclasses import replace

from closurescan.closure.runtimes.releases import release_of_copy
from closurescan.closure.store.view import View
from closurescan.imports.running.mounts import ExtraPaths
from closurescan.imports.running.runner import Runner
from closurescan.imports.running.trace_log import Stopped
from closurescan.loader.launch.environment import DECISIVE_VARIABLES
from closurescan.model.findings import DescribedFailure, Finding, Reproduction
from closurescan.model.forecasts import Basis
from closurescan.model.loading import TOLD_BY_ERROR, Kind
from closurescan.model.paths import StorePath, owner_of, package_name_of
from closurescan.model.results import NoteKind
from closurescan.model.text import clipped, one_line
from closurescan.model.triggers import Trigger
from closurescan.scanner.analysis.context import ScanContext
from closurescan.scanner.analysis.evidence import Evidence, Reproducer
from closurescan.scanner.diagnosis.endings import tells_of
from closurescan.scanner.diagnosis.findings import describe

_MOST_FILES = 100


def findings_of(context: ScanContext) -> list[Finding]:
    """One for each provider and package that suffers, the failure met first at the top."""
    groups: dict[object, list[Evidence]] = {}
    for item in context.evidence:
        groups.setdefault(_group_of(context.view, item), []).append(item)
    findings = [_merged(context, group) for group in groups.values()]
    return sorted(findings, key=lambda finding: not finding.stands)


def _group_of(view: View, item: Evidence) -> object:
    failure = item.failure
    if failure.kind in TOLD_BY_ERROR:
        provider = failure.detail
    elif failure.provider:
        provider = view.real_path(failure.provider.path)
    else:
        provider = failure.soname
    victim = owner_of(view.real_path(failure.required_by))
    return failure.kind, provider, victim, item.confirmed is False


def _merged(context: ScanContext, group: list[Evidence]) -> Finding:
    first, launch = group[0], group[0].steps.launch
    if launch:
        finding = describe(context.view, first.failure, launch.env, launch.program)
    else:
        finding = describe(context.view, first.failure, context.env)
    files = set()
    for item in group:
        files.update([item.failure.required_by, *item.also_affects])
    files.discard(first.failure.required_by)
    failure = finding.failure
    clues = replace(failure.clues, serving_release=_release_at_hand(context, failure))
    return finding.replace(
        failure=replace(failure, also_affects=tuple(sorted(files)[:_MOST_FILES]), clues=clues),
        blame=replace(finding.blame, brought_by=_packages_linking_the_provider(context, failure)),
        reproduction=_reproduction_of(context, group),
        severity=first.severity,
    )


def _packages_linking_the_provider(
    context: ScanContext, failure: DescribedFailure
) -> tuple[str, ...]:
    copy = context.linkage.copy_at(failure.soname or "", failure.provider or "")
    if copy is None:
        return ()
    packages = set(map(owner_of, copy.users)) - {owner_of(copy.real_path)}
    return tuple(sorted(packages, key=lambda path: (package_name_of(path), path)))


def _reproduction_of(context: ScanContext, group: list[Evidence]) -> Reproduction:
    first, steps, launch = group[0], group[0].steps, group[0].steps.launch
    given = (steps.env or context.env).values
    env = {name: value for name, value in given.items() if name in DECISIVE_VARIABLES}
    if steps.unit and launch and launch.program != launch.started and "PATH" in given:
        env["PATH"] = given["PATH"]  # A unit's script finds its programs there.
    imports = program = None
    if steps.imports:
        imports = (*steps.imports, *steps.then_imports)
    elif steps.imports is None and launch:
        program = launch.started
    trigger = steps.trigger(env)
    return Reproduction(
        imports=imports,
        program=program,
        plugin=first.plugin,
        units=tuple(dict.fromkeys(item.steps.unit for item in group if item.steps.unit)),
        trigger=trigger,
        reproducer=_reproducer(context, trigger),
        workaround=first.workaround,
        uncertain=first.uncertain,
        confirmed=first.confirmed,
        error=first.error,
        part=first.part,
        worked_before=first.worked_before,
    )


def _reproducer(context: ScanContext, trigger: Trigger) -> str:
    if not trigger.program.startswith(context.files.roots):
        trigger = trigger.with_any_python()
    if context.python and StorePath.containing(trigger.program):
        trigger = trigger.without_bytecode()
    return trigger.shell_line


def _release_at_hand(context: ScanContext, failure: DescribedFailure) -> str | None:
    """Give the release of the newest copy at hand that would have served the victim."""
    copies = context.linkage.copies(failure.soname or "")
    serving = [copy for copy in copies if failure.version in copy.facts.versions]
    if not serving:
        return None
    newest = max(serving, key=lambda copy: len(copy.facts.versions))
    return release_of_copy(newest.path, newest.facts.versions)


def confirm_predictions(context: ScanContext) -> None:
    """Run one of each group of failures. Where that is not reproduced, run the next."""
    settled: set[object] = set()
    for item in context.evidence:
        group = _group_of(context.view, item)
        if group not in settled and not item.confirmed:
            _test(context, item)
        if item.confirmed is not False:
            settled.add(group)


def _test(context: ScanContext, item: Evidence) -> None:
    # These do their harm later, so a run that works proves nothing.
    if context.runner is None or item.failure.kind in (Kind.TWO_RELEASES, Kind.STUB_LIBRARY):
        return
    if item.steps.imports is not None:
        _test_by_import(context, item)
    elif context.options.verify:
        _test_by_start(context, context.runner, item)


def _test_by_import(context: ScanContext, item: Evidence) -> None:
    seen = context.observer and context.observer.observe(item.steps.python_steps)
    if not seen or seen.trace.basis is not Basis.RUN:
        return
    expected, found = item.failure, seen.failure
    if seen.works:
        _refute(context, item)
    elif found and (found.kind, found.soname) == (expected.kind, expected.soname):
        item.confirm(seen.error)


def _test_by_start(context: ScanContext, runner: Runner, item: Evidence) -> None:
    """Only --verify starts a service or a helper, or has a program load a plugin."""
    steps, launch = item.steps, item.steps.launch
    env = (steps.env or context.env).values
    if launch is None:
        argv = [steps.loader or "", "--list", *steps.dlopens]
    elif steps.dlopens and launch.program:  # past the wrappers, which must not get the plugin
        argv = [launch.program, *launch.arguments]
        env = steps.trigger(launch.env.values).variables
    else:
        argv = [launch.started, *steps.arguments]
    given = ExtraPaths(
        context.options, context.env.values, context.process_for(steps), context.python
    )
    mounts = context.mount_planner.sandbox_mounts(given)
    done = runner.start_program(argv, env, mounts).result()
    if isinstance(done, Stopped):
        ending = done.why
    else:
        error = one_line(done.stderr.strip().rpartition("\n")[2])
        is_pythons = item.failure.required_by.endswith(".py")  # Python words its own failures.
        if tells_of(done.stderr, item.failure) or (done.status and is_pythons):
            item.confirm(error)
            return
        if done.status == 0 and not (steps.dlopens and launch):
            _refute(context, item)
            return
        ending = f"ended with status {done.status} ({error or 'no error'})"
    context.note(NoteKind.VERIFICATION, f"{_as_typed(steps)} {ending}, so the prediction stands")


def _refute(context: ScanContext, item: Evidence) -> None:
    message = f"{_as_typed(item.steps)} ran without the predicted error, and the run decides"
    context.note(NoteKind.VERIFICATION, message)
    item.confirmed = False


def _as_typed(steps: Reproducer) -> str:
    return f"`{clipped(steps.trigger({}).with_any_python().shell_line, 120)}`"
