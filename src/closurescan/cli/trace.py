import os
import re
import shutil
from typing import Annotated

from typer import Argument

from closurescan.cli import output
from closurescan.cli.command import repeatable, subcommand
from closurescan.cli.options import (
    Env,
    InheritEnv,
    Json,
    PreloadFile,
    environment,
    existing_if_given,
)
from closurescan.errors import UsageError
from closurescan.model.loading import Dlopen, Scenario
from closurescan.model.results import verdict_of
from closurescan.report.terminal import finding_lines, load_lines, note_lines, verdict_line
from closurescan.scanner.queries.trace import trace_program

_FLAGS = ("now", "lazy", "local", "global", "optional")


@subcommand("trace", "./prog --dlopen plugin.so:lazy,global")
def command(
    *,
    program: Annotated[str, Argument()],
    dlopens: Annotated[
        list[str],
        repeatable("--dlopen", metavar="FILE[:lazy,global,optional]", help="Then open this file."),
    ],
    env: Env,
    inherit_env: InheritEnv = False,
    preload_file: PreloadFile = None,
    as_json: Json = False,
) -> int:
    """Play the loader for one process. Needs no Nix, and runs nothing.

    PROGRAM is a program, a wrapper of one, or a library.
    """
    path = program
    if not os.path.lexists(path):
        path = shutil.which(program) or program
    if not os.path.isfile(path):
        raise UsageError(f"{program}: no such file")
    scenario = Scenario(
        program=os.path.abspath(path),
        env=environment(env, inherit=inherit_env),
        dlopens=tuple(map(_parse_dlopen, dlopens)),
        cwd=os.getcwd(),
    )
    preload = existing_if_given("--preload-file", preload_file)
    trace, findings, notes = trace_program(scenario, preload)
    verdict = verdict_of(findings)
    if as_json:
        fields = ("name", "path", "requested_by", "via")
        loaded = [{field: getattr(load, field) for field in fields} for load in trace.loaded]
        output.show_json(verdict=verdict, findings=findings, loaded=loaded, notes=notes)
    else:
        summary = [verdict_line(program, verdict), *finding_lines(findings), *note_lines(notes)]
        output.show([*load_lines(trace), *summary])
    return 1 if verdict.failing else 0


def _parse_dlopen(text: str) -> Dlopen:
    found = re.fullmatch(r"(.+):([a-z,]+)", text, re.DOTALL)
    if found is None or os.path.exists(text):
        return Dlopen(text)
    flags = found[2].split(",")
    for flag in flags:
        if flag not in _FLAGS:
            raise UsageError(f"--dlopen: unknown flag '{flag}'; it takes {', '.join(_FLAGS)}")
    return Dlopen(found[1], "lazy" in flags, "global" in flags, "optional" in flags)
