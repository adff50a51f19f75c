"""A virtual environment that stands for the `withPackages` environment of one package.

The packages are found by Python's own start-up, so a Python that the code starts has them too.
"""

import os
from typing import NamedTuple

# All folders come first, since a .pth file may import from any of them.
_ADD_SITES = """\
import site, sys
sys.path += [folder for folder in {sites!a} if folder not in sys.path]
for folder in {with_pth_files!a}:
    site.addsitedir(folder)
"""


class VirtualEnv(NamedTuple):
    """An interpreter, and the folders of packages that it is to have."""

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
