"""What can be said of a package before it is built. These types are the JSON output."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from closurescan.model.packages import Maintainer


class Outlook(StrEnum):
    """An outlook rests on how a package will be built. Only its binaries give a verdict."""

    LIKELY = "likely"
    EXPOSED = "exposed"
    UNKNOWN = "unknown"
    CLEAR = "clear"

    @property
    def is_alarming(self) -> bool:
        return self in (Outlook.LIKELY, Outlook.EXPOSED)


class Basis(StrEnum):
    """What a result rests on. The first two give a verdict, and the others an outlook."""

    RUN = "run"
    MODEL = "model"
    DERIVATIONS = "derivations"
    REHEARSAL = "rehearsal"
    EVALUATION = "evaluation"  # only of a cause: its packages do not evaluate


class Meeting(StrEnum):
    """How a cause's runtime could come into a package's process, the likeliest first."""

    IMPORTED = "imported"  # It is the package, or a Python module that the package depends on.
    LINKED = "linked"
    IN_TESTS = "in-tests"
    THROUGH_PROGRAM = "through-program"  # Running a program shares no process with it.
    NOT_LINKED = "not-linked"  # Binaries on the route show that it is not loaded by linking.

    @property
    def rank(self) -> int:
        return list(Meeting).index(self)

    @property
    def is_likely(self) -> bool:
        return self in (Meeting.IMPORTED, Meeting.LINKED)


class Release(NamedTuple):
    """A release of a runtime, which results store as text such as `GCC 11.3.0`."""

    product: str
    number: tuple[int, ...]

    @classmethod
    def parse(cls, text: str | None) -> "Release":
        product, _, version = (text or "").rpartition(" ")
        return cls(product, tuple(map(int, re.findall(r"\d+", version))))

    @property
    def major(self) -> "Release":
        """Drop the numbers of minor releases: derivations say `GCC 11.3.0`, and binaries `GCC 11`."""
        if self.product in ("glibc", "Python"):
            return Release(self.product, self.number[:2])
        return Release(self.product, self.number[:1])

    def is_behind(self, other: "Release") -> bool:
        """Whether the other is newer by a major release."""
        return self.major.number < other.major.number


def release_number(release: str) -> tuple[int, ...]:
    return Release.parse(release).number


class Carrier(StrEnum):
    """The kind of input that gives a derivation its other runtime."""

    GFORTRAN = "gfortran"
    GCC_LIBRARY = "gcc-library"  # It names GCC's libraries themselves, and no compiler.
    OTHER = "other"

    @classmethod
    def of(cls, input_name: str) -> "Carrier":
        if input_name.startswith("gfortran"):
            return cls.GFORTRAN
        if re.match(r"x?gcc-\d", input_name):
            return cls.GCC_LIBRARY
        return cls.OTHER


@dataclass(frozen=True)
class ForecastCause:
    """A derivation or a stdenv that links another runtime than its package set does."""

    name: str
    library: str  # libstdc++, libc++, glibc, CUDA, Python, or the name of a Python package
    links: str
    set_links: str
    how: str
    chain: tuple[str, ...]  # the derivations' names, from the package to this one
    derivation: str
    attribute: str | None = None
    position: str | None = None
    maintainers: tuple[Maintainer, ...] = ()
    pin: str | None = None  # FILE:LINE, where the other toolchain is chosen
    pinned: str | None = None  # the stdenv that is named there, as Nix text
    meets: Meeting | None = None
    shared_by: tuple[str, ...] = ()  # the names of the derivations that it stands for, if several
    carrier: Carrier | None = None

    @property
    def line_to_change(self) -> str | None:
        return self.pin or self.position

    @property
    def rank(self) -> int:
        """Lower is likelier to matter. A stored cause may have no `meets`."""
        return self.meets.rank if self.meets else 0

    @property
    def is_of_a_toolchain(self) -> bool:
        return self.library in ("libstdc++", "libc++", "glibc")

    @property
    def is_stdenv(self) -> bool:
        return self.name not in self.members

    @property
    def release(self) -> Release:
        return Release.parse(self.links)

    @property
    def set_release(self) -> Release:
        return Release.parse(self.set_links)

    @property
    def is_older(self) -> bool:
        return self.release.number < self.set_release.number

    @property
    def members(self) -> tuple[str, ...]:
        """The names of the derivations that link the other runtime because of it."""
        return self.shared_by or (self.name,)


@dataclass(frozen=True)
class Toolchain:
    """One compiler, and what still needs it. Packages go by attribute, or else by name."""

    compiler: str
    release: str | None  # of its libstdc++, if it has one
    is_default: bool
    linked_by: tuple[str, ...]
    dependants: tuple[str, ...]  # packages that reach one of `linked_by`
    builds_only: tuple[str, ...]  # built with it, without bringing its runtime to any package
