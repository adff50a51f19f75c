"""What a Python in the sandbox is given: its environment, the probe, and the steps as statements."""

import hashlib
import marshal
import os
from collections.abc import Sequence
from functools import cache
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import NamedTuple

from closurescan.imports.running.probe import TRY
from closurescan.model.traces import Step, Steps, Verb

_PROBE = Path(__file__).with_name("probe.py").read_text()
_POSTMORTEM = Path(__file__).with_name("postmortem.py").read_text()
PROBE_HASH = hashlib.sha256((_PROBE + _POSTMORTEM).encode()).hexdigest()
_MARSHAL_VERSION = 4  # Every Python that can run the probe reads this one.
# Compiling the probe is a tenth of a small import, so a Python that can use our bytecode does.
_START_PROBE = """\
import marshal
from _frozen_importlib_external import MAGIC_NUMBER
with open({file!a}, "rb") as file:
    code, bytecode, our_magic, arguments = marshal.loads(file.read())
if our_magic == MAGIC_NUMBER:
    code = marshal.loads(bytecode)
exec(code)
main(*arguments)
"""
# All folders come first, since a .pth file may import from any of them.
_ADD_SITES = """\
import site, sys
sys.path += [folder for folder in {sites!a} if folder not in sys.path]
for folder in {with_pth_files!a}:
    site.addsitedir(folder)
"""
_RUN_SCRIPT = """\
import os, sys
__file__ = sys.argv[0] = {script!a}
sys.path[0] = os.path.dirname(os.path.realpath(__file__))
exec(compile(open(__file__, "rb").read(), __file__, "exec"))
"""


class VirtualEnv(NamedTuple):
    """Stands for the `withPackages` environment of one package.

    Python's own start-up finds the packages, so a Python that the code starts has them too.
    """

    interpreter: str  # its real path
    library: str  # the name of its folder in lib, such as python3.13
    sites: tuple[str, ...]
    with_pth_files: tuple[str, ...]  # those of them that have any

    def files(self, prefix: str) -> dict[str, bytes]:
        home = os.path.dirname(self.interpreter)
        settings = f"home = {home}\ninclude-system-site-packages = false\n"
        site = f"{prefix}/lib/{self.library}/site-packages"
        return {
            f"{prefix}/pyvenv.cfg": os.fsencode(settings),
            f"{site}/environment.pth": b"import _environment\n",
            f"{site}/_environment.py": _ADD_SITES.format(**self._asdict()).encode(),
        }

    def links(self, prefix: str) -> dict[str, str]:
        names = ("python", "python3", self.library)
        return {f"{prefix}/bin/{name}": self.interpreter for name in names}


def probe_file(runs: Sequence[Steps]) -> bytes:
    """Give the content of the file that holds the probe, and all that it is to do."""
    statements = [[_statement(step) for step in steps] for steps in runs]
    arguments = (statements, _POSTMORTEM)
    return marshal.dumps((_PROBE, _bytecode(), MAGIC_NUMBER, arguments), _MARSHAL_VERSION)


def starting_probe(file: str) -> str:
    """Give the code for `python -c` that runs such a file, and leaves no name in __main__."""
    return f"exec({_START_PROBE.format(file=file)!a}, {{'__name__': '__main__'}})"


@cache
def _bytecode() -> bytes:
    return marshal.dumps(compile(_PROBE, "<string>", "exec"))


def _statement(step: Step) -> str:
    if step.verb is Verb.IMPORT:
        return f"__import__({step.argument!a})"
    if step.verb is Verb.OPEN:
        return f"__import__('ctypes').CDLL({step.argument!a})"
    if step.verb is Verb.TRY:
        return TRY + step.argument
    if step.verb is Verb.RUN_SCRIPT:
        return _RUN_SCRIPT.format(script=step.argument)
    if step.verb is Verb.RUN_SCRIPT_TO_ANY_END:
        code = _RUN_SCRIPT.format(script=step.argument)
        return f"try:\n    exec({code!a})\nexcept BaseException:\n    pass"
    if step.verb is Verb.RUN_MODULE:
        return f"__import__('runpy')._run_module_as_main({step.argument!a})"
    return step.argument
