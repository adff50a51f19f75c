"""What the static graph of imports knows of one module."""

from dataclasses import dataclass, field

from closurescan.imports.finder import Spec
from closurescan.model.loading import Failure, Kind

OPENS_UNSEEN = "opens a library whose name only running it gives"


class RaisedError(Exception):
    """The scanned code would raise here. Without a failure, its reason is not known."""

    def __init__(self, failure: Failure | None) -> None:
        self.failure = failure


@dataclass(eq=False)
class Module:
    """A module that has been imported, or is being imported."""

    name: str
    spec: Spec
    is_standard: bool = False
    names: dict[str, object] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)  # their source, by name
    classes: dict[str, str] = field(default_factory=dict)
    sources: list["Module"] = field(default_factory=list)  # from which it imports names
    swallowed: Failure | None = None  # the last failure that its code has caught

    @property
    def file(self) -> str:
        return self.spec.file or ""

    @property
    def package(self) -> str:
        return self.name if self.spec.locations is not None else self.name.rpartition(".")[0]

    def swallow(self, failure: Failure | None) -> None:
        """Of the names that a search tries in vain, the first for Linux says the most."""
        earlier = self.swallowed
        is_search = earlier and failure and earlier.kind is failure.kind is Kind.MISSING_LIBRARY
        if not (is_search and earlier and failure and earlier.weight >= failure.weight):
            self.swallowed = failure

    def absolute(self, name: str, level: int) -> str:
        """Resolve a name that has `level` dots before it."""
        if level == 0:
            return name
        return ".".join(filter(None, (self.package.rsplit(".", level - 1)[0], name)))
