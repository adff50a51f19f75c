"""The GPU architectures that a library has code for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from closurescan.errors import UsageError


@dataclass(frozen=True, order=True)
class GpuCode:
    """A library holds this machine code or PTX for one GPU architecture."""

    is_ptx: bool
    architecture: int  # 86 for sm_86
    suffix: str = ""  # "a" for that architecture alone, "f" for its family

    @property
    def name(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.architecture}{self.suffix}"

    def runs_on(self, card: int) -> bool:
        if self.suffix == "a":
            return card == self.architecture
        crosses_families = self.is_ptx and not self.suffix
        same_family = card // 10 == self.architecture // 10
        return card >= self.architecture and (crosses_families or same_family)


def parse_card(text: str) -> int:
    found = re.fullmatch(r"(?:sm_?)?([1-9]\d?)\.?(\d)[af]?", text.lower())
    if found is None:
        raise UsageError(f"--gpu takes a compute capability such as sm_35 or 8.6, not '{text}'")
    return int(found[1] + found[2])


def names_of(code: Iterable[GpuCode], *, ptx: bool) -> tuple[str, ...]:
    return tuple(piece.name for piece in sorted(code) if piece.is_ptx == ptx)
