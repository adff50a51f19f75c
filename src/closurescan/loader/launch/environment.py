"""A process's variables, and who put each folder on its search paths."""

import re
from dataclasses import dataclass, field

# As in the build sandbox, so that the files of one user have no say.
EMPTY_HOME = "/homeless-shelter"
LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_BIND_NOW", "GLIBC_TUNABLES")
NIX_LD_VARIABLES = ("NIX_LD", "NIX_LD_LIBRARY_PATH")
PYTHON_VARIABLES = ("PYTHONPATH", "NIX_PYTHONPATH", "PYTHONHOME")
DECISIVE_VARIABLES = LOADER_VARIABLES + NIX_LD_VARIABLES + PYTHON_VARIABLES


@dataclass(frozen=True)
class Environment:
    """Holds a process's variables, and the wrapper that has set each entry."""

    values: dict[str, str] = field(default_factory=dict)
    added_by: dict[tuple[str, str], str] = field(default_factory=dict)  # variable, element: wrapper

    def after(self, wrapper: str, values: dict[str, str]) -> "Environment":
        added_by = dict(self.added_by)
        for name in ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"):
            for element in _elements(values.get(name, "")) - _elements(self.values.get(name, "")):
                added_by[name, element] = wrapper
        return Environment(values, added_by)


def _elements(value: str) -> set[str]:
    return {*value.split(":"), *re.split(r"[:;\s]", value)} if value else set()
