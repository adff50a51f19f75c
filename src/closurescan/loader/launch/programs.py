"""From a file in bin/, through its wrappers and interpreter, to the processes that it becomes."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from closurescan import limits
from closurescan.closure.elf.facts import NOT_ELF, ElfFacts
from closurescan.closure.store.details import Detail
from closurescan.closure.store.view import View
from closurescan.errors import UnreadableError
from closurescan.loader.launch.environment import DECISIVE_VARIABLES, Environment
from closurescan.loader.launch.shell import read_shell_wrapper
from closurescan.loader.launch.wrappers import (
    Unwrapped,
    is_launcher,
    past_launchers,
    read_binary_wrapper,
)
from closurescan.model.paths import StorePath, short

# A whole system keeps its programs under sw/.
_PROGRAM_FOLDERS = ("bin", "sbin", "sw/bin", "sw/sbin")
_SHELL_PRELUDE = re.compile(r"#!.*\n'''exec' (.*)\n")
_SHELLS = frozenset({"sh", "bash", "dash", "ksh", "zsh"})


@dataclass(frozen=True)
class Launch:
    """A launch says where starting a program leads."""

    started: str  # what the user runs
    env: Environment
    program: str | None = None  # the ELF file that it ends in, if that is known
    argv0: str = ""
    arguments: tuple[str, ...] = ()
    on_the_way: tuple[tuple[str, Environment], ...] = ()  # shells and binary wrappers
    doubts: tuple[tuple[str, str], ...] = ()  # a wrapper, and what in it was not understood
    calls: tuple["Launch", ...] = ()  # what its scripts start beside that; not yet followed
    may_fail: bool = False  # as `Unwrapped.may_fail`
    unmet_shebang: tuple[str, str] | None = None  # a script, and its interpreter that is not there


def programs_in(view: View, root: str) -> Iterator[str]:
    if view.is_file(root):
        if not _is_library(view, root):
            yield root
        return
    seen = set()
    folders = [f"{root}/{folder}" for folder in _PROGRAM_FOLDERS]
    if str(StorePath.containing(root)) != root:
        folders.append(root)
    for folder in folders:
        for name in view.listdir(folder):
            path = f"{folder}/{name}"
            entry = view.find(path)
            hidden = name.startswith(".")  # what a wrapper wraps, and not meant to start alone
            if entry is None or hidden or entry.path in seen:
                continue
            # The index does not say whether a .py or .js file outside bin/ is executable.
            is_linked = os.path.dirname(entry.path) != view.real_path(folder)
            if entry.is_executable or (is_linked and view.text(path).startswith("#!")):
                seen.add(entry.path)
                if not _is_library(view, path):
                    yield path


def _is_library(view: View, path: str) -> bool:
    facts = view.facts(path)
    return facts is not None and facts.is_library


def follow(view: View, path: str, env: Environment, arguments: tuple[str, ...] = ()) -> Launch:
    return _followed(view, Launch(path, env, program=path, argv0=path, arguments=arguments))


def calls_of(view: View, launch: Launch) -> Iterator[Launch]:
    """Follow each program that its scripts call, and those that these call in turn."""
    pending, seen = list(launch.calls), set()
    for call in pending:
        variables = tuple(map(call.env.values.get, DECISIVE_VARIABLES))
        key = (call.program, call.arguments, variables, call.may_fail)
        if key not in seen:
            seen.add(key)
            if len(seen) > limits.SCRIPT_CALLS:
                raise UnreadableError(f"{short(launch.started)} starts too many other programs")
            followed = _followed(view, call)
            pending += followed.calls
            yield followed


def _followed(view: View, launch: Launch) -> Launch:
    for _ in range(limits.WRAPPER_DEPTH):
        following = _next_step(view, launch)
        if following is None:
            return launch
        launch = following
    return _given_up(launch, launch.started, "its wrappers never end")


def _next_step(view: View, launch: Launch) -> Launch | None:
    path = launch.program
    if path is None:
        return None
    binary = view.binary(path)
    if is_launcher(path) and launch.arguments and binary is not NOT_ELF:
        unwrapped = past_launchers([path, *launch.arguments], launch.env.values)
        # The variables that it sets come from whoever wrote its command line.
        return _through(view, launch, launch.started, path, unwrapped)
    if binary is None and _is_the_hosts(view, path):
        return _through_shell(view, launch, path)
    if isinstance(binary, ElfFacts):
        command = os.fsdecode(view.detail(path, Detail.WRAPPER_COMMAND))
        if not command:
            return _through_shell(view, launch, path)
        unwrapped = read_binary_wrapper(command, launch.env.values, launch.argv0, launch.arguments)
        return _through(view, launch, path, path, unwrapped)
    if binary is not NOT_ELF:
        return None  # absent or damaged, which starting it will show
    return _through_shebang(view, launch, path)


def _through_shebang(view: View, launch: Launch, path: str) -> Launch:
    script = view.text(path)
    shebang = _shebang(view, script, launch.env)
    if not shebang:
        return replace(launch, program=None)
    interpreter, *options = shebang
    is_elsewhere = _is_elsewhere(view, interpreter)
    if is_elsewhere:
        launch = replace(launch, unmet_shebang=(path, interpreter))
    if os.path.basename(interpreter) not in _SHELLS:
        if is_elsewhere:
            return _given_up(launch, path, f"its interpreter, {interpreter}, is not at hand")
        arguments = (*options, path, *launch.arguments)
        return replace(launch, program=interpreter, argv0=interpreter, arguments=arguments)
    # Installers write this where the path of a Python is too long for a #! line.
    if prelude := _SHELL_PRELUDE.match(script):
        script = f"exec {prelude[1]}"
    return _through_script(view, launch, path, interpreter, script)


def runs_its_arguments(program: str) -> bool:
    return is_launcher(program) or os.path.basename(program) in _SHELLS


def _is_the_hosts(view: View, program: str) -> bool:
    """A store package is judged alike on every host, so a program such as /bin/sh has no say."""
    return view.host.hides_libraries and not view.is_mounted(view.real_path(program))


def _is_elsewhere(view: View, program: str) -> bool:
    return not view.is_file(program) or _is_the_hosts(view, program)


def _through_shell(view: View, launch: Launch, program: str) -> Launch | None:
    """A wrapper may hand a shell its script, instead of leaving that to a #! line."""
    if os.path.basename(program) not in _SHELLS:
        return None
    words, takes_command = list(launch.arguments), False
    while words and words[0].startswith(("-", "+")):
        option = words.pop(0)
        if re.fullmatch(r"-[a-z]*c[a-z]*", option):
            takes_command = True
        if re.fullmatch(r"[-+][a-z]*o", option):
            del words[:1]  # The name of the option follows.
    match words:
        case [command, *rest] if takes_command:
            inner = replace(launch, arguments=tuple(rest[1:]))
            return _through_script(view, inner, launch.started, program, command)
        case [file, *rest] if file.startswith("/") and view.is_file(file):
            inner = replace(launch, arguments=tuple(rest))
            return _through_script(view, inner, file, program, view.text(file))
    return None


def _through_script(view: View, launch: Launch, path: str, interpreter: str, script: str) -> Launch:
    unwrapped = read_shell_wrapper(script, launch.env.values, path, launch.arguments, view)
    if unwrapped.target is None:
        wraps = view.is_file(_wrapped_file(view, path)) or re.search(r"\bexec\s+[^\d<>]", script)
        if not wraps and not any(name in script for name in DECISIVE_VARIABLES):
            unwrapped = unwrapped._replace(doubt=None)
        elif not unwrapped.doubt and not any(_in_closure(view, call) for call in unwrapped.calls):
            unwrapped = unwrapped._replace(doubt="what it starts cannot be told without running it")
    return _through(view, launch, path, interpreter, unwrapped)


def _through(view: View, launch: Launch, wrapper: str, runs: str, unwrapped: Unwrapped) -> Launch:
    """Go on to what `wrapper` hands over to. `runs` is the ELF file that runs as that wrapper."""
    wrapper = view.real_path(wrapper)
    target = None
    if unwrapped.target:
        target = on_path(view, unwrapped.target, Environment(unwrapped.env))
        if not target or (_is_elsewhere(view, target) and not StorePath.containing(target)):
            target = None
            doubt = f"it starts {unwrapped.target}, which is not in its closure"
            unwrapped = unwrapped._replace(doubt=doubt)
    if not target and view.is_file(_wrapped_file(view, wrapper)):
        target = _wrapped_file(view, wrapper)
    on_the_way = launch.on_the_way
    if view.facts(runs) and not _is_the_hosts(view, runs):
        on_the_way += ((runs, launch.env),)
    calls = list(launch.calls)
    for call in unwrapped.calls:
        if program := _in_closure(view, call):
            called = _handed_over(launch, wrapper, program, call)
            may_fail = launch.may_fail or call.may_fail
            calls.append(replace(called, on_the_way=(), calls=(), may_fail=may_fail))
    following = _handed_over(launch, wrapper, target, unwrapped)
    return replace(following, on_the_way=on_the_way, calls=tuple(calls))


def _handed_over(launch: Launch, wrapper: str, program: str | None, call: Unwrapped) -> Launch:
    doubts = launch.doubts
    if call.doubt:
        doubts += ((wrapper, call.doubt),)
    return replace(
        launch,
        env=launch.env.after(wrapper, call.env),
        program=program,
        argv0=call.argv0 or program or "",
        arguments=call.arguments,
        doubts=doubts,
    )


def _in_closure(view: View, call: Unwrapped) -> str | None:
    path = on_path(view, call.target or "", Environment(call.env))
    return path if path and view.is_file(path) and view.is_mounted(view.real_path(path)) else None


def _given_up(launch: Launch, wrapper: str, doubt: str) -> Launch:
    return replace(launch, program=None, doubts=(*launch.doubts, (wrapper, doubt)))


def _wrapped_file(view: View, wrapper: str) -> str:
    folder, name = os.path.split(view.real_path(wrapper))
    return f"{folder}/.{name}-wrapped"


def _shebang(view: View, script: str, env: Environment) -> list[str]:
    if not script.startswith("#!"):
        return []
    # To the kernel, a carriage return is part of the last word.
    words = re.findall(r"[^ \t]+", script[2:512].partition("\n")[0])
    if words and os.path.basename(words[0]) == "env":
        words = [word for word in words[1:] if word != "-S"]
        if words:
            words[0] = on_path(view, words[0], env) or words[0]
    return words


def on_path(view: View, name: str, env: Environment) -> str | None:
    if "/" in name:
        return name if name.startswith("/") else None
    for folder in env.values.get("PATH", "").split(":"):
        if folder.startswith("/") and view.is_file(f"{folder}/{name}"):
            return f"{folder}/{name}"
    return None
