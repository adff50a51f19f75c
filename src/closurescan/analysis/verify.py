"""--verify: the only code that runs what was scanned."""

import os
import shutil
import tempfile
from dataclasses import replace
from functools import cache

from closurescan import process
from closurescan.analysis.context import ScanContext
from closurescan.analysis.evidence import Evidence, Reproducer
from closurescan.analysis.findings import group_of
from closurescan.diagnosis.logs import read_errors
from closurescan.errors import ClosurescanError, TimeLimitError
from closurescan.loader.system import NIX_PRELOAD_FILE
from closurescan.model.paths import StorePath
from closurescan.model.results import NoteKind, Verdict
from closurescan.model.text import clipped

_ADD_SITES = "import site, sys; [site.addsitedir(folder) for folder in sys.argv[1:]]; "
_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session")
_SCRATCH_HOME = "/dev/shm"  # the one writable folder that bubblewrap's /dev comes with


def verify(context: ScanContext) -> None:
    """Run each group's reproducer. Where one is not reproduced, the next in its group is run."""
    settled: set[object] = set()
    ranked = sorted(context.evidence, key=lambda item: item.severity is not Verdict.BROKEN)
    context.evidence = []
    for item in ranked:
        group = group_of(context.view, item)
        confirmed = None if group in settled else _run(context, item)
        if confirmed is not False:
            settled.add(group)
        severity = Verdict.BROKEN if confirmed and item.is_own_import else item.severity
        context.evidence.append(replace(item, confirmed=confirmed, severity=severity))


def _run(context: ScanContext, item: Evidence) -> bool | None:
    argv, env = _command(context, item.steps)
    shown = f"`{clipped(_as_typed(item.steps), 120)}`"

    def note(message: str) -> None:
        context.note(NoteKind.VERIFICATION, message)

    with tempfile.TemporaryDirectory() as home, open(os.devnull, "wb") as discarded:
        if sandbox := _bubblewrap():
            # Set inside, or a bad LD_LIBRARY_PATH would be bubblewrap's problem first.
            env = {"HOME": _SCRATCH_HOME, "TMPDIR": _SCRATCH_HOME, **env}
            settings = [word for pair in env.items() for word in ("--setenv", *pair)]
            argv, env = [sandbox, *_ISOLATION, *_mounts(context, item.steps), *settings, *argv], {}
        else:
            note("bubblewrap is not available, so reproducers ran without a sandbox")
            env = {"HOME": home, "TMPDIR": home, **env}
        timeout = context.options.verify_timeout
        try:
            done = process.run(argv, timeout=timeout, env=env, cwd=home, stdout=discarded)
        except TimeLimitError:
            note(f"{shown} was still running after {timeout} s, so the prediction stands")
            return None
        except ClosurescanError as error:
            note(f"{shown} could not be run: {error}")
            return None

    failure = item.failure
    seen = read_errors([done.stderr.encode(errors="replace")]).errors
    if any(f.kind is failure.kind and f.version == failure.version for f in seen):
        return True
    is_approximate = item.steps.dlopens and item.steps.imports is None
    if done.status or is_approximate:
        last_line = clipped(done.stderr.strip().rpartition("\n")[2], 200) or "no error"
        note(f"{shown} ended with status {done.status} ({last_line}), so the prediction stands")
        return None
    note(f"{shown} ran without the predicted error, and the run decides the verdict")
    return False


def _as_typed(steps: Reproducer) -> str:
    trigger = steps.trigger({})
    return (replace(trigger, program="python") if steps.imports is not None else trigger).shell_line


def _command(context: ScanContext, steps: Reproducer) -> tuple[list[str], dict[str, str]]:
    env = dict(context.env.values)
    if steps.launch is None:
        return [steps.loader or "", "--list", *steps.dlopens], env
    if steps.imports is not None:
        code = _ADD_SITES + steps.trigger(env).python_code
        return [steps.launch.started, "-B", "-c", code, *steps.sites], env
    if steps.dlopens and steps.launch.program:  # past the wrappers, which must not get the plugin
        argv = [steps.launch.program, *steps.launch.arguments]
        return argv, steps.trigger(steps.launch.env.values).variables
    return [steps.launch.started], env


def _mounts(context: ScanContext, steps: Reproducer) -> list[str]:
    """What the prediction saw, read-only. A Nix process gets nothing else of this machine."""
    view, launch = context.view, steps.launch
    stages = [launch.program or "", *(stage for stage, _ in launch.on_the_way)] if launch else []
    loaders = [facts.interpreter if (facts := view.facts(stage)) else None for stage in stages]
    stores = {s.store_dir for root in view.roots if (s := StorePath.containing(root))}
    if all(StorePath.containing(view.real_path(path or "")) for path in loaders or [steps.loader]):
        folders = (e for value in context.env.values.values() for e in value.split(":"))
        named = [*context.files.roots, *steps.sites, *context.options.plugins, *folders]
        named += [p for p in view.host.seen if not os.path.isdir(p) or os.path.islink(p)]
        stores |= {s.store_dir for path in named if (s := StorePath.containing(path))}
        visible = [p for p in named if p[:1] == "/" and not StorePath.containing(p)]
        mounts = [word for path in _outermost(visible) for word in ("--ro-bind-try", path, path)]
        if context.options.preload_file:
            mounts += ["--ro-bind-try", context.options.preload_file, NIX_PRELOAD_FILE]
    else:
        top = [f"/{name}" for name in os.listdir("/") if name not in ("dev", "proc")]
        mounts = [word for path in top for word in ("--ro-bind-try", path, path)]
    for store in sorted(stores):
        mounts += ["--ro-bind-try", view.host.locate(store), store]
    return [*mounts, "--proc", "/proc", "--dev", "/dev", "--chdir", _SCRATCH_HOME]


def _outermost(paths: list[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths), key=len):
        if not any(path.startswith(f"{folder.rstrip('/')}/") for folder in kept):
            kept.append(path)
    return kept


@cache
def _bubblewrap() -> str | None:
    """Installed is not enough: many containers forbid the namespaces that it needs."""
    program = shutil.which("bwrap")
    if program is None:
        return None
    probe = [program, *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", program, "--version"]
    try:
        return None if process.run(probe, timeout=30).status else program
    except ClosurescanError:
        return None
