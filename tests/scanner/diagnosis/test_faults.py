"""Each wording of a fault of packaging is found in a bare line, and behind another error."""

import re

import pytest

from closurescan.model.loading import Fault
from closurescan.scanner.diagnosis.faults import PATTERNS, fault_in
from closurescan.scanner.diagnosis.logs import errors_in_text
from tests.support.cli import SCHEMA, closurescan_cli, without_nix
from tests.support.sites import scan_module

FILE = f"/nix/store/{'a' * 32}-app-1.0/cache"
CHECK = "Checking runtime dependencies for app-1.0-py3-none-any.whl\n  - "
LINES = {
    "sh: ./app: /usr/bin/perl: bad interpreter: No such file or directory": Fault.INTERPRETER,
    "bash: app: cannot execute: required file not found": Fault.INTERPRETER,
    "env: 'node': No such file or directory": Fault.INTERPRETER,
    "zsh: ./app: bad interpreter: /usr/bin/perl: no such file or directory": Fault.INTERPRETER,
    "The file specified the interpreter '/bin/bash', which is not": Fault.INTERPRETER,
    f"python3: can't open file '{FILE}': [Errno 2]": Fault.OWN_FILE,
    f"PHP Fatal error:  Uncaught Error: Failed opening required '{FILE}' (include_path": Fault.OWN_FILE,
    f"app: line 2: {FILE}: No such file or directory": Fault.OWN_FILE,
    "cannot import name Notify, introspection typelib not found": Fault.TYPELIB,
    f"mkdir: cannot create directory '{FILE}': Permission denied": Fault.STORE_WRITE,
    f"java.io.FileNotFoundException: {FILE} (Read-only file system)": Fault.STORE_WRITE,
    "Descriptors cannot be created directly.": Fault.GENERATED_CODE,
    "Can't locate loadable object for module DBD::SQLite in @INC": Fault.PERL_MODULE,
    "Could not find nokogiri-1.16.2, racc-1.7 in locally installed gems": Fault.RUBY_MODULE,
    "Could not find 'thor' (>= 1.0) among 85 total gem(s)": Fault.RUBY_MODULE,
    "can't find gem thor (>= 0.a) with executable thor (Gem::GemNotFoundException)": Fault.RUBY_MODULE,
    'Base class package "Text::CSV" is empty.': Fault.PERL_MODULE,
    "JS ERROR: Error: GSettings schema org.example.App not found": Fault.SCHEMA,
    "Namespace Gtk not available": Fault.TYPELIB,
    "Typelib file for namespace 'Pango' not found": Fault.TYPELIB,
    "Settings schema 'org.example.App' is not installed": Fault.SCHEMA,
    "No GSettings schemas are installed on the system": Fault.SCHEMA,
    'Could not find the Qt platform plugin "xcb" in ""': Fault.QT_PLUGIN,
    f"Read-only file system: '{FILE}'": Fault.STORE_WRITE,
    f"mkdir: {FILE}: Read-only file system": Fault.STORE_WRITE,
    "your generated code is out of date and must be regenerated": Fault.GENERATED_CODE,
    "Detected mismatched Protobuf Gencode/Runtime major versions": Fault.GENERATED_CODE,
    "Error: Cannot find module 'left-pad'": Fault.NODE_MODULE,
    "Can't locate JSON/XS.pm in @INC": Fault.PERL_MODULE,
    "cannot load such file -- nokogiri": Fault.RUBY_MODULE,
    "Could not find gem 'rake' in locally installed gems": Fault.RUBY_MODULE,
    "lua: app.lua:1: module 'lpeg' not found:": Fault.LUA_MODULE,
    CHECK + "idna not installed": Fault.ABSENT_REQUIREMENT,
    CHECK + "idna<4 not satisfied by version 4.0": Fault.UNMET_REQUIREMENT,
    "Found duplicated packages in closure for dependency 'idna': ": Fault.DUPLICATE,
}


@pytest.mark.parametrize("line", LINES)
def test_a_bare_line_shows_its_fault(line):
    (error,) = errors_in_text(line).errors
    assert fault_in(error.detail).fault is LINES[line]


def test_each_wording_has_a_line_here_and_each_fault_is_in_the_schema():
    for _, pattern in PATTERNS:
        assert any(re.search(pattern, line) for line in LINES), pattern
    clues = SCHEMA["$defs"]["finding"]["properties"]["clues"]
    assert {*LINES.values(), None} == {*Fault, None} == set(clues["properties"]["fault"]["enum"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("bash: app: cannot execute: required file not found", "a program that is not there"),
        ("No GSettings schemas are installed on the system", "put the schema that it needs on"),
    ],
)
def test_nothing_is_named_where_the_message_names_nothing(tmp_path, line, words):
    (tmp_path / "log").write_text(line)
    assert words in closurescan_cli("explain", tmp_path / "log", env=without_nix()).stdout
    shown = closurescan_cli("explain", tmp_path / "log", "--json", env=without_nix())
    assert shown.json["findings"][0]["clues"]["lacks"] is None


def test_a_fault_counts_though_the_code_gives_it_in_words_of_its_own(tmp_path):
    source = (
        "try:\n    raise ValueError('Namespace Gtk not available')\n"
        "except ValueError as error:\n    raise RuntimeError('no GUI') from error"
    )
    ran = scan_module(tmp_path, source)
    assert (ran.verdict, ran.finding["clues"]["fault"]) == ("broken", "typelib")


def test_a_write_into_the_store_is_not_blamed_on_the_tool_that_tries_it():
    tool = f"/nix/store/{'b' * 32}-coreutils-9/bin/mkdir"
    (error,) = errors_in_text(f"{tool}: cannot create '{FILE}': Read-only file system").errors
    assert error.required_by == FILE


@pytest.mark.parametrize(
    "log",
    [
        "Can't load '{file}' for module Quux: {error} at /lib/XSLoader.pm line 94.",
        "lua: error loading module 'quux' from file '{file}':\n\t{error}",
        "app:2:in `require': {error} - {file} (LoadError)",
    ],
)
def test_an_extension_of_any_language_is_named_for_the_library_that_it_lacks(log):
    error = "libquux.so.3: cannot open shared object file: No such file or directory"
    (found,) = errors_in_text(log.format(file=f"{FILE}/quux.so", error=error)).errors
    assert (found.soname, found.required_by) == ("libquux.so.3", f"{FILE}/quux.so")


def test_the_name_of_a_script_ends_with_its_line():
    script = f"/nix/store/{'a' * 32}-app-1.0/bin/app"
    trace = "    at Module._resolveFilename (node:internal/modules/cjs/loader:1207:15)"
    log = f"Error: Cannot find module 'left-pad'\nRequire stack:\n- {script}\n{trace}\n"
    assert errors_in_text(log).errors[0].required_by == script


def test_stale_generated_code_is_blamed_and_not_its_runtime():
    site = f"/nix/store/{'a' * 32}-python3.13-{{}}/lib/python3.13/site-packages"
    generated = site.format("protos-1.0") + "/api/http_pb2.py"
    log = (
        f'Traceback (most recent call last):\n  File "{generated}", line 4, in <module>\n'
        f'  File "{site.format("runtime-5.0")}/runtime/descriptor.py", line 6, in __new__\n'
        "TypeError: Descriptors cannot be created directly.\n"
        "If this call came from a _pb2.py file, your generated code is out of date.\n"
    )
    assert [error.required_by for error in errors_in_text(log).errors] == [generated]
