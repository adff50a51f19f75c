"""All the checks of one package, in order, and their verdict."""

from contextlib import suppress
from dataclasses import replace

from closurescan.closure.elf.facts import Unloadable
from closurescan.closure.store.package_files import PackageFiles
from closurescan.errors import UnreadableError
from closurescan.imports.running.runner import Runner
from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import programs_in
from closurescan.loader.launch.units import activation_links
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.loading import Kind
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import short
from closurescan.model.results import Note, NoteKind, PackageResult, Reason, ReasonKind, reason_from
from closurescan.model.usage import ScannedPackage
from closurescan.scanner.analysis.clashes import ClashFinder
from closurescan.scanner.analysis.context import ScanContext
from closurescan.scanner.analysis.environments import (
    DRIVERS,
    check_services,
    enter_shell,
    log_in,
    system_root,
)
from closurescan.scanner.analysis.findings import confirm_predictions, findings_of
from closurescan.scanner.analysis.imports import (
    check_own_imports,
    check_submodules,
    start_own_imports,
)
from closurescan.scanner.analysis.own_files import check_own_files
from closurescan.scanner.analysis.plugins import calls_dlopen, check_interpreters, check_plugins
from closurescan.scanner.analysis.programs import check_programs, wrapper_of_application
from closurescan.scanner.analysis.runtimes import links_of, note_runtimes, usage_of
from closurescan.scanner.analysis.scripts import check_declared_scripts
from closurescan.scanner.analysis.wrong_copies import check_wrong_copies


def analyse(
    files: PackageFiles,
    options: ScanOptions,
    runner: Runner | None = None,
    unrun: Note | None = None,
) -> ScannedPackage:
    """Raises UnreadableError if the files that it needs cannot be had.

    `unrun` says why there is no runner, and is kept if there are imports that it would have run.
    """
    context = _run_checks(files, options, runner)
    if context.has_failed_import and (wrapper := wrapper_of_application(context)):
        context = _run_checks(files, options, runner, wrapper.env)
        if not context.has_failed_import:
            message = f"its modules import only with the variables of {short(wrapper.started)}"
            context.note(NoteKind.OPTIONAL_IMPORT, message)
    findings = findings_of(context)
    fatal = {
        f.failure.soname for f in findings if f.failure.kind is Kind.MISSING_LIBRARY and f.stands
    }
    notes = [
        n for n in context.notes if n.kind is not NoteKind.OPTIONAL_LIBRARY or n.soname not in fatal
    ]
    notes += context.tally.notes
    if unrun and (context.bases or context.tally.present):
        notes.append(unrun)
    result = PackageResult.of(files.package, findings, notes, _reason(context), _basis(context))
    usage = usage_of(context)
    result = replace(result, links=links_of(context, usage))
    has_run_all = Basis.MODEL not in context.bases and (runner or not context.tally.present)
    if has_run_all and options.run and not files.package.rehearsal:
        result = replace(result, tried=context.tally.tried(is_quick=not context.tries_everything))
    return ScannedPackage(result, usage, tuple(context.absent_modules), context.tally.parts)


def start_early(files: PackageFiles, options: ScanOptions, runner: Runner) -> None:
    """Start the package's own imports. `analyse` asks for the same runs, and finds them under way."""
    if files.package.shell or system_root(files):
        return
    with suppress(UnreadableError):  # `analyse` meets it again.
        context = ScanContext(files, options, runner)
        context.start_python()
        start_own_imports(context)


def _run_checks(
    files: PackageFiles,
    options: ScanOptions,
    runner: Runner | None,
    wrapper: Environment | None = None,
) -> ScanContext:
    require_elf(files)
    if system := system_root(files):  # A system is judged as it will be once it runs.
        files = replace(files, view=files.view.with_links(activation_links(files.view, system)))
    context = ScanContext(files, options, runner)
    if files.package.shell:
        enter_shell(context, files.package.shell)
    elif system:
        log_in(context, system)
    context.start_python(wrapper)
    own = start_own_imports(context)
    finder = context.observer and ClashFinder(context, context.observer)
    if own and finder and runner and runner.settings.at_once > 1 and not options.imports:
        finder.start_runs(next(iter(own)))
    check_own_imports(context, own)
    if context.python is None:
        _require_something_to_load(context)
    if options.imports:
        check_wrong_copies(context)
    else:
        check_submodules(context, own)
        check_programs(context)
        check_declared_scripts(context)
        check_interpreters(context)
        check_wrong_copies(context)  # Before files that no import was seen to load are added.
        check_own_files(context)
    if system and not options.imports:
        check_services(context, system)
        check_plugins(context, [DRIVERS], filter(calls_dlopen, context.processes))
    check_plugins(context, options.plugins, context.processes)
    if finder:
        _check_orders(context, finder)
    # From here on the gravest evidence comes first.
    context.evidence.sort(key=lambda item: item.severity is not Verdict.BROKEN)
    confirm_predictions(context)
    note_runtimes(context)
    return context


def _reason(context: ScanContext) -> Reason | None:
    # The first decides the kind, and with it whether the package is tried again next time.
    ranked = sorted(
        context.unknowns, key=lambda r: (not r.kind.may_pass, r.kind is ReasonKind.NOT_FOLLOWED)
    )
    text = reason_from(reason.text for reason in ranked)
    if not text:
        return None
    return Reason(ranked[0].kind, text)


def _basis(context: ScanContext) -> Basis:
    """A verdict rests on a run if every import was run, or if a run has shown its failure."""
    if (context.evidence and context.evidence[0].confirmed) or context.bases == {Basis.RUN}:
        return Basis.RUN
    return Basis.MODEL


def require_elf(files: PackageFiles) -> None:
    binaries = files.binaries.values()
    has_mach_o = any(isinstance(binary, Unloadable) and binary.mach_o for binary in binaries)
    # Packages for Linux now and then carry a file for macOS too.
    if has_mach_o and not files.elf_files and not _closure_has_elf(files):
        raise UnreadableError("it is built for macOS, and only ELF files for Linux can be scanned")


def _closure_has_elf(files: PackageFiles) -> bool:
    indexes = map(files.view.index, files.view.roots)
    return any(not isinstance(b, Unloadable) for index in indexes for b in index.binaries.values())


def _require_something_to_load(context: ScanContext) -> None:
    files = context.files
    if context.options.imports:
        raise UnreadableError("its closure has no Python to import it with: name one with --python")
    for root in files.roots:
        if files.view.find(root) is None:
            raise UnreadableError(f"{root} leads nowhere: it is absent, or a symlink loop")
        if not files.is_whole_package and not files.binaries:
            is_script = (files.view.text(p)[:2] == "#!" for p in programs_in(files.view, root))
            if not any(is_script):
                raise UnreadableError(
                    "it holds no program, shared object or installed package; --import names a module in it"
                )


def _check_orders(context: ScanContext, finder: ClashFinder) -> None:
    for item in context.evidence:
        is_clash = item.failure.kind is Kind.MISSING_VERSION or item.failure.provider
        if item.is_own_import and item.steps.imports and is_clash and not item.part:
            item.workaround = finder.workaround(item.failure, item.steps.imports)
    if not context.options.imports:
        finder.find()
