"""Keeps count of how each module and each program of a package has fared."""

from closurescan.model.parts import Parts, Tried
from closurescan.model.paths import without_hashes
from closurescan.model.results import Note, NoteKind
from closurescan.model.text import clipped, counted

_EXCUSES_TOLD = 4


class Tally:
    """Collects the parts that work, and those whose failure does not count."""

    def __init__(self) -> None:
        self.modules: set[str] = set()  # that were imported
        self.programs: set[str] = set()  # that were started
        self.starts: set[str] = set()  # the ways in which those have worked
        self.present: set[str] = set()  # all the modules and starts that the package has
        self.excused: set[str] = set()
        self._excused_modules: set[str] = set()
        self._excused_programs: set[str] = set()
        self._excuses: dict[str, list[str]] = {}

    def excuse_module(self, module: str, why: str) -> None:
        self.excused.add(module)
        self._excused_modules.add(module)
        self._excuses.setdefault(why, []).append(module)

    def excuse_program(self, name: str, why: str) -> None:
        if name not in self._excused_programs:
            self._excused_programs.add(name)
            self._excuses.setdefault(why, []).append(name)

    def tried(self, *, is_quick: bool) -> Tried:
        programs = self.programs - self._excused_programs
        excused = (len(self._excused_modules), len(self._excused_programs))
        return Tried(len(self.modules), len(programs), *excused, is_quick)

    @property
    def parts(self) -> Parts:
        worked = self.modules | self.starts
        others = self.present - worked - self.excused
        return Parts(tuple(sorted(worked)), tuple(sorted(self.excused)), tuple(sorted(others)))

    @property
    def notes(self) -> list[Note]:
        """One short note tells them all. What only needs an extra comes last."""
        if not self._excuses:
            return []
        reasons = sorted(self._excuses, key=lambda why: why.endswith("an extra brings"))
        told = []
        for why in reasons:
            first, *others = self._excuses[why]
            alike = f" (like {len(others)} more)" if others else ""
            told.append(f"{first}{alike} {clipped(without_hashes(why), 120)}")
        if len(told) > _EXCUSES_TOLD:
            told[_EXCUSES_TOLD:] = [f"and {counted(len(told) - _EXCUSES_TOLD, 'other')}"]
        return [Note(NoteKind.OPTIONAL_IMPORT, "; ".join(told))]
