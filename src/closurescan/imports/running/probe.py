"""The code that runs inside the sandbox, under whichever Python the package has, from 3.5 on.

It imports nothing native ahead of the package. It appends its events to the file to which
LD_DEBUG writes, so that the two are in one order and the package's output is in neither.
What only a failure needs is in postmortem.py, since a run may have to compile this file.
"""

import _signal  # type: ignore[import-not-found]
import faulthandler
import gc
import os
import sys
from io import FileIO  # Packages patch `open` and `os`.
from posix import _exit, getpid, write

NEXT_RUN = "closurescan: the next run"  # a line of stderr
NEXT_MODULE = "closurescan: the next module"
TRY = "try "  # before the name of a module, in place of a statement
LONGEST_TEXT = 8000
SECONDS_FOR_THREADS = 2
SECONDS_TO_SHUT_DOWN = 15
OBJECTS_BETWEEN_COLLECTIONS = 1000000  # An import keeps most of what it makes.


class Probe:
    """Tells of each library that Python opens, and of whatever else it is given."""

    def __init__(self) -> None:
        self.pid = getpid()
        # The package's own subprocesses must not be traced.
        del os.environ["LD_DEBUG"]
        self.channel = os.environ.pop("LD_DEBUG_OUTPUT") + "." + str(self.pid)

    def tell(self, event: str, *fields: object) -> None:
        """The file is opened each time, because code may close every descriptor."""
        if getpid() == self.pid:
            line = "\n@" + event
            for field in fields:
                line += " " + str(field)[:LONGEST_TEXT].encode("utf-8", "surrogatepass").hex()
            with FileIO(self.channel, "a") as file:
                file.write(line.encode() + b" \n")

    def listen(self) -> None:
        # An import has thousands of events, and Python calls a function far quicker than a method.
        def hook(event: str, arguments: "tuple[object, ...]") -> None:
            if event == "import" and arguments[1]:
                self.tell_of_extension(arguments[1])
            elif event == "ctypes.dlopen" and isinstance(arguments[0], (str, bytes, os.PathLike)):
                self.tell_of_library(os.fsdecode(arguments[0]))
            elif event == "subprocess.Popen":
                self.tell_of_search()

        sys.addaudithook(hook)

    def tell_of_extension(self, file: object) -> None:
        frame = sys._getframe(2)
        while frame.f_back and frame.f_code.co_filename.startswith("<frozen"):
            frame = frame.f_back
        place = frame.f_code.co_filename + ":" + str(frame.f_lineno)
        self.tell("dlopen", file, sys.getdlopenflags(), "", place)

    def tell_of_library(self, file: str) -> None:
        frame = sys._getframe(2)
        mode = frame.f_locals.get("mode")  # The event leaves it out.
        while frame.f_back and frame.f_globals.get("__name__") == "ctypes":
            frame = frame.f_back
        flags = os.RTLD_NOW | (mode if isinstance(mode, int) else 0)
        self.tell("dlopen", file, flags, frame.f_code.co_filename, "")

    def tell_of_search(self) -> None:
        """`find_library` has no event of its own, but its last resort is to start the linker."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name != "_findLib_ld":
            frame = frame.f_back
        if frame.f_code.co_name == "_findLib_ld":
            name = frame.f_locals.get("name")
            while frame.f_back and frame.f_globals.get("__name__") == "ctypes.util":
                frame = frame.f_back
            self.tell("searched", name, frame.f_code.co_filename)


def mark(line: str) -> None:
    """Restart the time limit. Code may have closed stderr."""
    try:  # noqa: SIM105
        write(2, b"\n" + line.encode() + b"\n")
    except OSError:
        pass


def limit_shutdown() -> None:
    """Python waits for each thread that is no daemon, and some never end."""
    seconds = SECONDS_TO_SHUT_DOWN
    threading = sys.modules.get("threading")
    if threading and sum(not thread.daemon for thread in threading.enumerate()) > 1:
        seconds = SECONDS_FOR_THREADS
    _signal.signal(_signal.SIGALRM, _signal.SIG_DFL)
    _signal.alarm(seconds)


def attempt(probe: Probe, modules: "list[str]", postmortem: str) -> None:
    """Import each in turn. What lies inside a package that fails is left out."""
    failed = []  # type: list[str]
    scope = {"tell": probe.tell}  # type: dict[str, object]
    importing = compile("__import__(module)", "<string>", "exec")
    for module in modules:
        if module in sys.modules or any(module.startswith(name + ".") for name in failed):
            continue
        probe.tell("trying", module)
        mark(NEXT_MODULE)
        try:
            exec(importing, vars(sys.modules["__main__"]), {"module": module})
        except BaseException as error:
            if not failed:
                exec(postmortem, scope)
            failed.append(module)
            exec("tell_of(error, tell)", dict(scope, error=error))
        if getpid() != probe.pid:  # The module has forked.
            _exit(0)


def take(probe: Probe, statements: "list[str]", postmortem: str) -> None:
    probe.pid = getpid()
    probe.tell("started", probe.pid)
    modules = [each[len(TRY) :] for each in statements if each.startswith(TRY)]
    try:
        for statement in statements[: len(statements) - len(modules)]:
            # Some code looks at who imports it, and expects what `python -c` gives.
            exec(statement, vars(sys.modules["__main__"]))
    except BaseException as error:
        exec(postmortem + "\ntell_of(error, tell)", {"error": error, "tell": probe.tell})
        _exit(0)
    if modules:
        # Python then frees its cycles only after its modules. What fails is run again without this.
        gc.disable()
    attempt(probe, modules, postmortem)
    probe.tell("worked")
    limit_shutdown()


def main(runs: "list[list[str]]", postmortem: str) -> None:
    """Each run but the last gets a fork of this Python, which has imported nothing yet."""
    probe = Probe()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    faulthandler.enable(os.open(probe.channel, os.O_WRONLY | os.O_APPEND), all_threads=False)
    if hasattr(sys, "addaudithook"):  # Before Python 3.8, the loader's own account has to do.
        probe.listen()
    probe.tell("ready", probe.pid)
    for statements in runs[:-1]:
        child = os.fork()
        if child == 0:
            take(probe, statements, postmortem)
            return
        probe.tell("ended", os.waitpid(child, 0)[1])
        mark(NEXT_RUN)
    take(probe, runs[-1], postmortem)
