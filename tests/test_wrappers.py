"""The shell reader against real bash."""

import subprocess
from pathlib import Path

import pytest

from closurescan.launch.shell import read_shell_wrapper
from closurescan.launch.wrappers import read_binary_wrapper

PREFIX = (Path(__file__).parent / "sets/prefix-wrapper.txt").read_text().split("\n")[1:7]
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
]


@pytest.mark.parametrize("before", [None, "", "/a", "/a:/b:/c"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_each_form(script, before):
    env = {} if before is None else {"V": before}
    whole = f'{script}\nexec -a "$0" "/usr/bin/printenv" V "$@"\n'
    real = subprocess.run(
        ["/bin/bash", "-c", whole], env=env, capture_output=True, text=True, check=False
    )
    read = read_shell_wrapper(whole, env, "/wrapper", ())
    assert read.env.get("V") == (None if real.returncode else real.stdout[:-1])
    assert (read.target, read.arguments, read.argv0) == ("/usr/bin/printenv", ("V",), "/wrapper")
    assert read.doubt is None


@pytest.mark.parametrize(
    "line",
    [
        "source /etc/profile",
        "export LD_PRELOAD=`which x`",
        "test -d /x && export LD_LIBRARY_PATH=/x",
        "for d in /x; do export LD_LIBRARY_PATH=$d; done",
        "echo 'never closed",
    ],
)
def test_what_only_running_decides_is_a_doubt(line):
    assert read_shell_wrapper(f"{line}\nexec /x", {}, "w", ()).doubt


def test_every_option_of_a_binary_wrapper():
    command = (
        "makeCWrapper '/bin/real' \\\n    --inherit-argv0 \\\n    --set 'A' 'it'\\''s' \\\n"
        "    --set-default 'B' 'new' --set-default 'C' 'new' --unset 'D' --chdir '/' \\\n"
        "    --prefix 'P' ':' '/a:/b' --suffix 'P' ':' '/z' --add-flags '-m x'\n\n\n# (Use it's)\n"
    )
    read = read_binary_wrapper(command, {"B": "old", "D": "", "P": "/m"}, "/me", ["last"])
    env = {"A": "it's", "B": "old", "C": "new", "P": "/a:/b:/m:/z"}
    assert read == ("/bin/real", env, ("-m", "x", "last"), "/me", None)
    assert "--novel" in read_binary_wrapper("makeCWrapper '/x' --novel", {}, "", []).doubt
