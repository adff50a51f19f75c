"""What is scanned, and how."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto


@dataclass(frozen=True)
class Maintainer:
    """A person from `meta.maintainers`."""

    github: str | None = None
    matrix: str | None = None
    name: str | None = None

    @property
    def handle(self) -> str:
        return self.github or self.matrix or self.name or "unnamed"


@dataclass(frozen=True)
class Definition:
    """Where a derivation or a store path is defined, as far as evaluation tells."""

    path: str
    attribute: str | None = None
    position: str | None = None
    maintainers: tuple[Maintainer, ...] = ()
    fix: str | None = None  # in a finding: what to do about this one


class Role(Enum):
    """What a package is to another, which lacks one of its modules."""

    STRANGER = auto()
    BUILD_INPUT = auto()  # for its build or its tests
    HOST = auto()
    DEPENDENCY = auto()


@dataclass(frozen=True)
class ModuleProvider:
    """The package of a set that has a Python module which another package lacks."""

    attribute: str
    role: Role


@dataclass(frozen=True)
class Host:
    """What a package expects its users to bring, as a plugin expects the program that it extends."""

    names: tuple[str, ...]
    paths: tuple[str, ...]  # with their own dependencies
    search_paths: tuple[tuple[str, str], ...] = ()  # a variable, and a folder that is put on it


@dataclass(frozen=True)
class Shell:
    """A development shell, which is read and never built or entered."""

    name: str
    drv_path: str
    inputs: tuple[str, ...]
    paths: tuple[str, ...]  # every store path that it brings: inputs, what they propagate, and more
    variables: tuple[tuple[str, str], ...]
    hook: str
    import_checks: tuple[tuple[str, ...], ...] = ()  # of each input
    folder: str | None = None  # from which it would be entered
    positions: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # of its attributes
    files: tuple[str, ...] = field(default=(), repr=False)  # where it may be written


@dataclass(frozen=True)
class Relink:
    """An earlier store path, and the GCC runtime that its new derivation names."""

    path: str
    runtime: str
    gcc: tuple[int, ...]
    is_prebuilt: bool  # No compiler will change what its files need.


@dataclass(frozen=True)
class Rehearsal:
    """How earlier binaries are to be seen as linked now."""

    relinks: tuple[Relink, ...]
    assumes_worst: bool = False  # Each file needs all that a newer compiler adds.


@dataclass(frozen=True)
class Package:
    """A thing to scan, as its evaluation, its derivation or its bare path describes it."""

    target: str
    name: str
    outputs: tuple[str, ...]
    drv_path: str | None = None
    system: str | None = None
    dev_output: str | None = None  # read for its list of dependencies, if it can be had
    interpreter: str | None = None  # the Python that it was built for
    dependencies: tuple[str, ...] = ()  # what its modules may import
    test_inputs: tuple[str, ...] = ()
    import_checks: tuple[str, ...] = ()
    maintainers: tuple[Maintainer, ...] = ()
    position: str | None = None
    main_program: str | None = None  # as its meta names it
    host: Host | None = None  # as far as its own derivation tells
    search_paths: tuple[tuple[str, str], ...] = ()  # of its host, once it is tried with that
    shell: Shell | None = None  # the shell that it is, or that it is judged in
    rehearsal: Rehearsal | None = None  # if its outputs are those of an earlier revision
    judged: tuple[str, ...] = ()  # store paths in which a scan has looked for victims already
    known_clash: str | None = None  # a runtime that a run of this sweep has seen fail another pair
    must_work: tuple[str, ...] = ()  # parts that have worked before, and so have no excuse

    @property
    def essence(self) -> str:
        """All that decides its result. Its name and position change with each revision of a channel."""
        bare = replace(self, target="", position=None, maintainers=())
        if self.shell:
            bare = replace(bare, shell=replace(self.shell, name=""))
        return ascii(bare)

    @property
    def is_shell(self) -> bool:
        return self.shell is not None and self.shell.drv_path == self.drv_path

    @property
    def is_for_darwin(self) -> bool:
        return (self.system or "").endswith("-darwin")

    @property
    def inputs(self) -> tuple[str, ...]:
        """The store paths that importing it needs, beside its own."""
        brought = self.shell.paths if self.shell else ()
        return tuple(dict.fromkeys(filter(None, (*self.dependencies, self.interpreter, *brought))))


@dataclass(frozen=True)
class ScanOptions:
    """What to ask of each package."""

    imports: tuple[str, ...] = ()  # judge exactly this sequence of imports
    env: dict[str, str] = field(default_factory=dict)
    plugins: tuple[str, ...] = ()  # folders of libraries to load into every process
    preload_file: str | None = None  # in place of the loader's own
    python: str | None = None  # the interpreter for a wheel or a plain folder
    symbols: bool = False
    build: bool = False
    verify: bool = False  # insist on a run, also of services and helpers that are predicted to fail
    verify_timeout: int = 60  # for each run, in seconds
    shell: str | None = None  # a development shell to judge each target in
    run: bool = True  # really import it, in a sandbox
    quick: bool = False  # import no submodule, and start no program
