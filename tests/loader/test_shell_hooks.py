"""Generated shell hooks: the reader gives what real bash gives, or says that it cannot know."""

import random
import shutil
import subprocess

import pytest

from closurescan.closure.store.store import Store, StoreConfig
from closurescan.loader.launch.shell import read_shell_settings
from tests.support.selection import seeds

V = "LD_LIBRARY_PATH"
# @ is the variable or a helper, % a value, and each ~ another statement.
FOLLOWED = [
    *("export @=%", "@=%", "export @", "@+=:%", "unset @", "export -n @", "declare -x @=%"),
    *("builtin export @=%", "command export @=%", "command -p export @=%", "time export @=%"),
    *("time -p ! export @=%", "\\export @=%", "'export' @=%", "e=export; $e @=%", "declare +x @"),
    *("unset -f @", "unset -v @", "unset -n @", "eval 'declare -x @=%'", ": ${@:=%}", "set -a"),
    *("case a in a) ~ ;& b) ~ ;; *) ~ ;; esac", "case a in a) ~ ;;& b) ~ ;; *) ~ ;; esac"),
    *("f() { ~; }; f", "f() { local @=%; ~; }; f", "f() { declare @; ~; }; f", "{ ~; ~; }"),
    *("f() { ~; }; unset -f f; f", "(~)", "for n in 1 2; do ~; done", "true && { ~; }"),
    *("if [ -z \"$@\" ]; then ~; else ~; fi", "@=% true", "x=$(echo ${@:=%})", "echo $@"),
]  # fmt: skip
OTHERS = [
    *("declare -n r=@; r=%", "declare -n r=@; export r=%", "@=% export @", "readonly @", "@[0]=%"),
    *("@=(%)", "read @ <<< %", "printf -v @ %", "printf -v@ %", "declare -l @=%", "let @=1"),
    *("$(echo export) @=%", "$(echo export @=%)", "trap 'export @=%' DEBUG; true", "@=% eval '~'"),
    *("shopt -s lastpipe; true | { ~; }", "cat <<< ${@:=%}; :", "n=@; : ${!n:=%}", "set -k"),
    *("if [ $RANDOM ]; then ~; fi", "if [ ! $RANDOM ]; then ~; fi", "[ $RANDOM ] && f() { ~; }; f"),
    *("i=0; while (( i++ < 2 )); do ~; ~; done", "for n in 1 2; do for m in 1; do break 2; done; ~; done"),
    *("f() { declare -g @=%; }; f", "f() { local @; unset @; ~; }; @=% f", "mapfile -t @ <<< %"),
    *("f() { [ $RANDOM ] && return; ~; }; f", "n=$(echo @); export $n=%", "n=$(echo @); read $n <<< %"),
]  # fmt: skip


def generated(chance, forms, depth=0):
    form = chance.choice([form for form in forms if depth < 2 or "~" not in form])
    form = form.replace("@", chance.choice([V, V, "W"]))
    form = form.replace("%", chance.choice(["/old", "/new", "$W", f"/a:${V}"]))
    first, *rest = form.split("~")
    inner = [form for form in forms if not any(word in form for word in ("f()", "'", "i++"))]
    return first + "".join(generated(chance, inner, depth + 1) + part for part in rest)


def read_and_real(hook, env):
    read = read_shell_settings(hook, env, Store(StoreConfig()).view([]))
    script = f'eval "$0" >/dev/null; trap - DEBUG; exec {shutil.which("printenv")} {V}'
    command = [shutil.which("bash"), "-c", script, hook]
    real = subprocess.run(command, env=env, capture_output=True, text=True, check=False, timeout=20)
    return read, real.stdout.strip()


@pytest.mark.parametrize("seed", seeds(200))
def test_no_hook_is_misread_in_silence(seed):
    chance = random.Random(seed)
    for _ in range(15):
        hook = "\n".join(generated(chance, FOLLOWED * 2 + OTHERS) for _ in range(3))
        read, real = read_and_real(hook, chance.choice([{}, {V: "/given"}]))
        assert V in read.unknown_variables or read.env.get(V, "") == real, hook


def test_a_variable_that_became_an_array_is_not_taken_for_exported():
    read, real = read_and_real(f"mapfile -t {V} <<< /a; export {V}=/old", {})
    assert (real, V in read.unknown_variables) == ("", True)


@pytest.mark.parametrize("form", FOLLOWED)
def test_what_is_followed_leaves_no_doubt(form):
    hook = form.replace("~", "export @=$@:%").replace("@", V).replace("%", "/old")
    read, real = read_and_real(hook, {V: "/given"})
    assert (read.env.get(V, ""), read.doubt) == (real, None)


@pytest.mark.parametrize("hook", ["export @=/{a,b}", "for d in /{1..3}; do export @=$d; done"])
def test_braces_that_bash_expands_are_not_taken_literally(hook):
    read, real = read_and_real(hook.replace("@", V), {})
    assert ("{" in real, V in read.unknown_variables) == (False, True)
