"""The shell reader against real bash."""

import shutil
import subprocess
import sys

import pytest

from closurescan.closure.store.store import Store, StoreConfig
from closurescan.closure.store.view import View
from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import follow
from closurescan.loader.launch.shell import read_shell_wrapper
from closurescan.loader.launch.wrappers import read_binary_wrapper
from tests.support.cli import REPOSITORY

PREFIX = (REPOSITORY / "tests/sets/prefix-wrapper.txt").read_text().split("\n")[1:7]
SUFFIX = """V=${V:+':'$V':'}
if [[ $V != *':''/b'':'* ]]; then
    V=$V'/b'
fi
V=${V#':'}
V=${V%':'}
export V"""
SCRIPTS = [
    "export V='a b'\\''c'",
    "export V=${V-'default'}",
    "unset V",
    "\n".join(PREFIX).replace("@V", "V").replace("@DIR", "/b"),
    SUFFIX,
    "export V='/new'${V:+':'}$V",
    "export V=$V${V:+':'}'/new'",
    "export V+=${V:+':'}'/new'",
    'export V="/new${V:+:$V}" # comment',
    "W=/x; V=$W/lib\nexport V",
    'if [ -z "$V" ]; then export V=empty; elif [ "$V" = /a ]; then export V=a; else export V=other; fi',
    "cat >/dev/null <<EOF\nexport V=no\nEOF\nexport V=$'tab\\t'",
    "f() {\n  local x=1\n}\nextra=(a b)\nexport V=after",
    ': "${V:=/d}"\nexport V',
    "set -ea\nV=/x",
    'export "V=/x y"',
    "export V=/x\nunset V\nV=/y",
    '[ -z "$V" ] && export V=/x || export V=/y',
    'if test ! -z "$V"; then export V=/x; elif [ "$W" ]; then export V=/y; fi',
    'if [[ -v V && -z "${V:-}" ]]\nthen export V=/x\nelse export V=/y\nfi',
    "for d in /p /q; do\n  for e in 1 2; do V=$d$e:$V; done\ndone\nexport V",
    "(\nexport V=/y\n)\n( cd /; export V=/z )\n{ export V=/x$V; }",
    "f() { export V=/x; }\nfunction g {\n  export V=/y\n}\nf",
    "cd / && export V=/x",
    'case "$V" in\n  "") export V=none ;;\n  (/a|/z) export V=a;;\n  /a:*) export V=more ;;\nesac',
    "case $OSTYPE in darwin*) export V=/mac;; linux*) export V=/linux;; esac",
    'if [[ "$(uname -s)" == Linux && ( 1 ) ]]; then :; fi; [[ $OSTYPE == "linux-gnu"* ]] && export V=/x',
    'add() { export V="$1${V:+:$V}"; shift; [ $# -eq 0 ] || V=$V:$*; }\nadd /p\nadd /q /r',
    'f() { [ -z "$V" ] && return; export V=/x; }\nf',
    "f() { local V=/inner; export V; }\nf",
    "(cd /; export V=/y) >/dev/null\nexport V=/z | cat\nV=/w true",
    'l="p q r s"\nfor d in $l; do [ $d = q ] && continue; export V=$V:$d; [ $d = r ] && break; done',
    'name=V\neval "export $name=/x"',
    "typeset -x V=/x\n(( 1 > 2 )) && echo no",
    "pairs='V=/x W=/y'\nexport $pairs",
    "cd /usr/bin; cd ..; export V=$PWD/lib:$(pwd)",
    "diff <(echo a) <(echo a) && echo '(' \"(\" >/dev/null; export V=/x",
    # Left to itself, the grammar misreads or rejects each of these.
    "W=/w\nV=$V/a:$W/b:$W/c\nexport V",
    "export V=$V\\ a\\\n:b",
    "true\n\\export V=/x",
    "export 2>/dev/null V=/x",
    "true - <<'EOF' >/dev/null && export V=/x\nexport V=no\nEOF",
    "cat >/dev/null <<\\EOF\nexport V=no\nEOF",
    'd=/b; [[ $V != *"$d":* ]] && export V=/x',
    "set -- p q; for d do export V=$V$d; done; set --",
    "export V=\u00e9$V\u00fc",
    "export V=\"${V:-'quoted'}\"",
    "W=$(true # it's a comment\n); export V=/x",
]


@pytest.mark.parametrize("before", [None, "", "/a", "/a:/b:/c"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_each_form(script, before):
    env = {} if before is None else {"V": before}
    whole = f'{script}\nexec -a "$0" "/usr/bin/printenv" V "$@"\n'
    real = subprocess.run(
        ["/bin/bash", "-c", whole], env=env, capture_output=True, text=True, check=False
    )
    read = read_shell_wrapper(whole, env, "/wrapper", (), View())
    assert read.env.get("V") == (None if real.returncode else real.stdout[:-1])
    assert (read.target, read.arguments, read.argv0) == ("/usr/bin/printenv", ("V",), "/wrapper")
    assert read.doubt is None


@pytest.mark.parametrize(
    "line",
    [
        "source /etc/profile",
        "export LD_PRELOAD=`which x`",
        "test -d /x && export LD_LIBRARY_PATH=/x",
        "for d in /x/*; do export LD_LIBRARY_PATH=$d; done",
        "echo 'never closed",
        "if true; then",
        "true; fi",
        "! true | false && export LD_PRELOAD=/x",
        "p='*'; v=a/x; export LD_PRELOAD=${v#$p}",
        "v=a/x; export LD_PRELOAD=${v/#a/}",
        "true;;",
        "cat <<EOF &&\nexport V=no\nEOF\ntrue",
        "cat <<EOF\n EOF\nexport V=no\nEOF",
        'export LD_PRELOAD=$"x"',
        "export LD_PRELOAD=$'\\x2f'",
        "[[ b < a ]] && export LD_PRELOAD=/x",
        "export $(cat .env | xargs)",
        'eval "$(tool init)"',
        "f() { tool && return; export LD_LIBRARY_PATH=/x; }; f",
        "while read line; do export PYTHONPATH=$line; done",
    ],
)
def test_what_only_running_decides_is_a_doubt(line):
    assert read_shell_wrapper(f"{line}\nexec /x", {}, "w", (), View()).doubt


@pytest.mark.parametrize(
    "script",
    [
        'export V="$(dirname "$(readlink -f "$0")")/../lib"\nexec SHOW',
        'here="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\nV=$here exec SHOW',
        "export V=${0%/*}:${0##*/}:`dirname $0`\nexec SHOW",
        "[ -d HERE/bin ] && export V=/x\nif [ -f HERE/none ]; then V=/y; fi\nexec SHOW",
        ". HERE/settings\nexec SHOW",
        'main() {\n  export V=/x\n  exec SHOW "$@"\n}\nmain "$@"',
        "export V=/x\nSHOW\nexit $?",
        "export V=/x\nexec env -u V SHOW",
        'export V=/x\nexec env -i "V=/y" SHOW',
        'P="SHOW"\nexport V=/x\nexec $P',
        "export V=/x\nexec /bin/bash HERE/inner",
        "exec /bin/bash -eo pipefail -uc 'V=/y exec SHOW'",
        "exec timeout -s KILL 5 nice --adjustment 5 stdbuf -oL env -C / V=/y SHOW",
        "export V=/x\nexec /bin/bash -c 'V=/y$V SHOW'",
    ],
)
def test_a_wrapper_written_by_hand(tmp_path, script):
    show = shutil.copy("/usr/bin/printenv", tmp_path)
    (tmp_path / "settings").write_text("export V=/sourced\n")
    (tmp_path / "inner").write_text(f"V=/inner$V exec {show} V\n")
    wrapper = tmp_path / "bin/run"
    wrapper.parent.mkdir()
    body = script.replace("SHOW", f"{show} V").replace("HERE", str(tmp_path))
    wrapper.write_text(f"#!/bin/bash\n{body}\n")
    wrapper.chmod(0o755)
    real = subprocess.run([wrapper], env={}, capture_output=True, text=True, check=False)
    view = Store(StoreConfig()).view([], [str(tmp_path)])
    launch = follow(view, str(wrapper), Environment())
    assert (launch.program, launch.doubts) == (show, ())
    assert launch.env.values.get("V", "") == real.stdout.strip()


def test_functions_that_call_each_other_for_ever_are_a_doubt():
    assert read_shell_wrapper("f() { g; }\ng() { f; }\nf\nexec /x", {}, "w", (), View()).doubt


def test_every_option_of_a_binary_wrapper():
    command = (
        "makeCWrapper '/bin/real' \\\n    --inherit-argv0 \\\n    --set 'A' 'it'\\''s' \\\n"
        "    --set-default 'B' 'new' --set-default 'C' 'new' --unset 'D' --chdir '/' \\\n"
        "    --prefix 'P' ':' '/a:/b' --suffix 'P' ':' '/z' --add-flags '-m x'\n\n\n# (Use it's)\n"
    )
    read = read_binary_wrapper(command, {"B": "old", "D": "", "P": "/m"}, "/me", ["last"])
    env = {"A": "it's", "B": "old", "C": "new", "P": "/a:/b:/m:/z"}
    assert read == ("/bin/real", env, ("-m", "x", "last"), "/me", None, (), (), False)
    assert "--novel" in read_binary_wrapper("makeCWrapper '/x' --novel", {}, "", []).doubt


@pytest.mark.parametrize(
    "script",
    ["a|" * 100_000, "a=( " * 20_000, "cat <<A " * 10_000, '"$(' * 500 + ')"' * 500],
    ids=["pipes", "arrays", "here-documents", "substitutions"],
)
def test_a_script_that_would_exhaust_the_parser_is_a_doubt(script):
    assert read_shell_wrapper(script, {}, "w", (), View()).doubt


def test_the_grammar_is_not_imported_until_a_script_is_read():
    code = "import sys, closurescan.loader.launch.programs; sys.exit('tree_sitter' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
