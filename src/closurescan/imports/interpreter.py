"""One simulated Python: what it can be told to run, and the state that all its imports share."""

import os
from collections.abc import Callable
from contextlib import suppress

from closurescan.imports import absence
from closurescan.imports.finder import Form, Spec
from closurescan.imports.importer import Importer
from closurescan.imports.installation import read_site
from closurescan.imports.stack import run_deep
from closurescan.imports.state import BlindSpots
from closurescan.imports.values import SYS_PATH, UNKNOWN, Module, RaisedError
from closurescan.model.loading import Failure
from closurescan.pysource.outline import outline


class Interpreter(Importer):
    def start_up(self) -> None:
        """Do what `site` does before any script. It only prints the errors of this."""
        for line in self.installation.startup:
            self._finish(self._run_line, line)
        if self.find("sitecustomize", None):
            self.import_module("sitecustomize")
        self.blind = BlindSpots()

    def import_module(self, name: str) -> Failure | None:
        """Return the load failure that would end `import name`, if one would."""
        return self._finish(self.require, name, self._new_module("__main__", Spec(Form.SOURCE)))

    def run_script(self, file: str) -> Failure | None:
        self.heap.write(SYS_PATH).insert(0, os.path.dirname(self.view.real_path(file)))
        return self._finish(self._run, self._new_module("__main__", Spec(Form.SOURCE, file)))

    def run_module(self, name: str) -> Failure | None:
        """Do `python -m`, which imports the packages above a module and runs that as __main__."""
        above, _, last = name.rpartition(".")
        if above and (failure := self.import_module(above)):
            return failure
        parent = self.modules.get(above)
        spec = self.find(last, parent) if parent or not above else None
        if spec and spec.locations is not None and last != "__main__":
            return self.run_module(f"{name}.__main__")
        if spec is None or spec.form is not Form.SOURCE:
            return self.import_module(name)
        main = self._new_module(name, spec)
        self.heap.write(main.names)["__name__"] = "__main__"
        return self._finish(self._run, main)

    def run_command(self, code: str) -> Failure | None:
        return self._finish(self._run_line, code, "__main__")

    def find_spec(self, name: str, by: Module) -> object:
        self.loading_calls += 1
        above, _, last = name.rpartition(".")
        if above:
            self.require(above, by)
        parent = self.modules.get(above)
        if above and parent is None:
            return UNKNOWN
        self.credit_aliases()
        wanted = absence.Wanted(name, parent, self.locations(parent), by)
        return self.find(last, parent) or absence.stand_in(self, wanted)

    def add_site(self, site: str) -> None:
        if site not in self.path:
            folders, lines = read_site(self.view, site)
            self.heap.write(SYS_PATH).extend(folders)
            for line in lines:
                with suppress(RaisedError):
                    self._run_line(line)

    def _finish(self, action: Callable[..., object], *arguments: object) -> Failure | None:
        self.spent = 0
        try:
            run_deep(lambda: action(*arguments))
        except RaisedError as error:
            return error.failure
        return None

    def _run_line(self, code: str, name: str = "site") -> None:
        self._run(self._new_module(name, Spec(Form.SOURCE)), outline(os.fsencode(code)).body)
