"""The parts of a package that are tried, and the memory of those that have worked."""

import base64
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

_DIGEST_BYTES = 3
_DIGEST_CHARACTERS = 4


class Part(StrEnum):
    """What was tried. The more a package promises about it, the fewer excuses it has."""

    DECLARED_IMPORT = "declared-import"  # in pythonImportsCheck
    REQUESTED_IMPORT = "requested-import"  # by the user
    TOP_LEVEL_MODULE = "top-level-module"
    MAIN_PROGRAM = "main-program"
    OTHER_PROGRAM = "other-program"
    SUBMODULE = "submodule"

    @property
    def is_minor(self) -> bool:
        """Whether only a fault of packaging counts."""
        return self in (Part.OTHER_PROGRAM, Part.SUBMODULE)

    @property
    def is_deep(self) -> bool:
        """Whether a quick scan leaves it out."""
        return self in (Part.MAIN_PROGRAM, Part.OTHER_PROGRAM, Part.SUBMODULE)


@dataclass(frozen=True)
class Tried:
    """How much of a package has really been run."""

    modules: int = 0  # that were imported
    programs: int = 0  # that were started
    excused_modules: int = 0  # They fail, and that does not count.
    excused_programs: int = 0
    quick: bool = False


@dataclass(frozen=True)
class Parts:
    """The names of a package's modules and starts, by how each has fared in one scan."""

    worked: tuple[str, ...] = ()
    excused: tuple[str, ...] = ()
    others: tuple[str, ...] = ()  # They have a finding, or lie behind a part that fails.


def remembered(earlier: str, parts: Parts, *, is_whole: bool) -> str:
    """Add the parts that work to those that have worked. A whole scan forgets those that are gone.

    Each is kept as a short digest, since a set has hundreds of thousands.
    """
    kept = _split(earlier)
    if is_whole:
        kept &= set(map(_digest, (*parts.excused, *parts.others)))
    return "".join(sorted(kept | set(map(_digest, parts.worked))))


def that_have_worked(names: Iterable[str], earlier: str) -> tuple[str, ...]:
    digests = _split(earlier)
    return tuple(name for name in names if _digest(name) in digests)


def _digest(name: str) -> str:
    digest = hashlib.blake2s(name.encode(errors="replace"), digest_size=_DIGEST_BYTES)
    return base64.urlsafe_b64encode(digest.digest()).decode()


def _split(digests: str) -> set[str]:
    starts = range(0, len(digests), _DIGEST_CHARACTERS)
    return {digests[start : start + _DIGEST_CHARACTERS] for start in starts}
