"""Runs scanned code for --verify, seeing only what the prediction saw."""

import os
import shutil
import tempfile
from dataclasses import replace
from functools import cache

from closurescan import process
from closurescan.analysis.context import ScanContext
from closurescan.analysis.evidence import Reproducer
from closurescan.errors import ClosurescanError, TimeLimitError
from closurescan.loader.system import NIX_PRELOAD_FILE
from closurescan.model.paths import StorePath
from closurescan.model.results import NoteKind
from closurescan.model.text import clipped

_ADD_SITES = "import site, sys; [site.addsitedir(folder) for folder in sys.argv[1:]]; "
_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session")
_SCRATCH_HOME = "/dev/shm"  # the one writable folder that bubblewrap's /dev comes with


def run_steps(context: ScanContext, steps: Reproducer) -> process.Completed | None:
    """Run a reproducer. If it cannot be run to its end, a note says why."""
    argv, env = _command(context, steps)
    with tempfile.TemporaryDirectory() as home, open(os.devnull, "wb") as discarded:
        if sandbox := _bubblewrap():
            # Set inside, or a bad LD_LIBRARY_PATH would be bubblewrap's problem first.
            env = {"HOME": _SCRATCH_HOME, "TMPDIR": _SCRATCH_HOME, "USER": "nobody", **env}
            settings = [word for pair in env.items() for word in ("--setenv", *pair)]
            argv, env = [sandbox, *_ISOLATION, *_mounts(context, steps), *settings, *argv], {}
        else:
            context.note(
                NoteKind.VERIFICATION, "bubblewrap is not available, so code ran without a sandbox"
            )
            env = {"HOME": home, "TMPDIR": home, **env}
        timeout = context.options.verify_timeout
        try:
            return process.run(argv, timeout=timeout, env=env, cwd=home, stdout=discarded)
        except TimeLimitError:
            why = f"was still running after {timeout} s"
        except ClosurescanError as error:
            why = f"could not be run: {error}"
    context.note(NoteKind.VERIFICATION, f"{as_typed(steps)} {why}, so the prediction stands")
    return None


def as_typed(steps: Reproducer) -> str:
    trigger = steps.trigger({})
    trigger = replace(trigger, program="python") if steps.imports is not None else trigger
    return f"`{clipped(trigger.shell_line, 120)}`"


def _command(context: ScanContext, steps: Reproducer) -> tuple[list[str], dict[str, str]]:
    env = dict((steps.env or context.env).values)
    if steps.launch is None:
        return [steps.loader or "", "--list", *steps.dlopens], env
    if steps.imports is not None:
        code = _ADD_SITES + steps.trigger(env).python_code
        return [steps.launch.started, "-B", "-c", code, *steps.sites], env
    if steps.dlopens and steps.launch.program:  # past the wrappers, which must not get the plugin
        argv = [steps.launch.program, *steps.launch.arguments]
        return argv, steps.trigger(steps.launch.env.values).variables
    return [steps.launch.started, *steps.arguments], env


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
