"""The code that runs inside the sandbox, under whichever Python the package has, from 3.5 on.

It imports nothing native ahead of the package. It appends its events to the file to which
LD_DEBUG writes, so that the two are in one order and the package's output is in neither.
"""

import faulthandler
import os
import site
import sys
from posix import _exit, close, getpid, write  # Packages patch `os`.
from posix import open as open_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

LONGEST_TEXT = 8000
LONGEST_CHAIN = 20


class Probe:
    def __init__(self) -> None:
        self.pid = getpid()
        # The package's own subprocesses must not be traced.
        del os.environ["LD_DEBUG"]
        self.channel = os.environ.pop("LD_DEBUG_OUTPUT") + "." + str(self.pid)

    def open_channel(self) -> int:
        return open_file(self.channel, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def tell(self, event: str, *fields: object) -> None:
        """The file is opened each time, because code may close every descriptor."""
        if getpid() == self.pid:
            texts = (str(field)[:LONGEST_TEXT].encode("utf-8", "surrogatepass") for field in fields)
            descriptor = self.open_channel()
            write(descriptor, " ".join(["\n@" + event, *(t.hex() for t in texts), "\n"]).encode())
            close(descriptor)

    def audit(self, event: str, arguments: "tuple[object, ...]") -> None:
        if event == "import" and arguments[1]:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_code.co_filename.startswith("<frozen"):
                frame = frame.f_back
            self.tell("dlopen", arguments[1], sys.getdlopenflags(), "", place_of(frame))
        elif event == "ctypes.dlopen" and isinstance(arguments[0], (str, bytes, os.PathLike)):
            frame = sys._getframe(1)
            mode = frame.f_locals.get("mode")  # The event leaves it out.
            while frame.f_back and frame.f_globals.get("__name__") == "ctypes":
                frame = frame.f_back
            flags = os.RTLD_NOW | (mode if isinstance(mode, int) else 0)
            self.tell("dlopen", os.fsdecode(arguments[0]), flags, frame.f_code.co_filename, "")

    def tell_of(self, error: BaseException) -> None:
        gives_up = isinstance(error.__context__, ImportError)
        if isinstance(error, SystemExit) and isinstance(error.code or 0, int) and not gives_up:
            self.tell("exited", int(error.code or 0))
        for folder in sys.path:
            if isinstance(folder, str) and not os.path.exists(folder):
                self.tell("absent", folder)
        chain = [error]
        for each in chain:
            self.tell("error", type(each).__name__ + ": " + text_of(each))
            self.tell_frames(each)
            earlier = each.__cause__ or each.__context__
            if earlier and len(chain) < LONGEST_CHAIN:
                chain.append(earlier)

    def tell_frames(self, error: BaseException) -> None:
        frames = []
        trace = error.__traceback__
        while trace:
            code = trace.tb_frame.f_code
            frames.append((code.co_filename, trace.tb_lineno or 0, code.co_name))
            trace = trace.tb_next
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno or 0, "<module>"))
        for frame in reversed(frames):
            self.tell("frame", *frame)


def place_of(frame: "FrameType") -> str:
    return frame.f_code.co_filename + ":" + str(frame.f_lineno)


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def set_path(sites: "list[str]") -> None:
    """Put the folders of packages in the given order, and run each .pth file once."""
    if sys.flags.no_site:
        site.setquit()
        site.sethelper()
    known = set(sys.path)
    sys.path[:] = [folder for folder in sys.path if folder]
    if not known.issuperset(sites):
        given = os.environ.get("PYTHONPATH", "").split(":")
        sys.path[:] = [folder for folder in sys.path if folder in given or folder not in sites]
        sys.path += [folder for folder in sites if folder not in sys.path]
    for folder in sites:
        if folder not in known and any(name.endswith(".pth") for name in os.listdir(folder)):
            site.addsitedir(folder)


def main(sites: "list[str]", steps: "list[tuple[str, str]]") -> None:
    probe = Probe()
    probe.tell("started")
    faulthandler.enable(probe.open_channel(), all_threads=False)
    if hasattr(sys, "addaudithook"):  # Before Python 3.8, the loader's own account has to do.
        sys.addaudithook(probe.audit)
    try:
        set_path(sites)
        for verb, argument in steps:
            if verb == "import":
                __import__(argument)
            elif verb == "open":
                __import__("ctypes").CDLL(argument)
            else:
                exec(argument, {"__name__": "__main__"})
    except BaseException as error:
        probe.tell_of(error)
    else:
        probe.tell("worked")
    _exit(0)  # Shutting down takes time, and waits for the package's threads.
