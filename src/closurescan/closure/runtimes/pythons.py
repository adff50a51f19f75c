"""The modules that Python has built in, and those that its releases have dropped."""

import re
import sys

_NOT_ON_LINUX = frozenset({"_overlapped", "_scproxy", "_winapi", "_wmi"})
_WRITTEN_IN_C = frozenset(
    """array atexit audioop binascii builtins cmath errno faulthandler fcntl gc grp itertools
    marshal math mmap posix pwd pyexpat readline resource select spwd sys syslog termios time
    unicodedata zipimport zlib __main__ _suggestions _sysconfig _types""".split()  # noqa: SIM905
)
_DROPPED = {
    (3, 9): "dummy_threading _dummy_thread",
    (3, 10): "formatter parser symbol",
    (3, 11): "binhex",
    (3, 12): "asynchat asyncore distutils imp smtpd",
    (3, 13): "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib"
    " ossaudiodev pipes sndhdr spwd sunau telnetlib uu xdrlib",
}
_RELEASE_WITHOUT = {name: release for release, names in _DROPPED.items() for name in names.split()}


def release_that_dropped(module: str, importer: str) -> str | None:
    """None if the module was never standard, or if the path of `importer` shows an older Python."""
    release = _RELEASE_WITHOUT.get(module)
    found = re.search(r"/python(\d)\.(\d+)t?/", importer)
    if release is None or (found and (int(found[1]), int(found[2])) < release):
        return None
    return ".".join(map(str, release))


def is_built_in(module: str, version: tuple[int, ...], *, by_standard_library: bool) -> bool:
    """Whether a Python on Linux may have the module without a file of its own."""
    is_dropped = module in _RELEASE_WITHOUT and version >= _RELEASE_WITHOUT[module]
    if is_dropped or module in _NOT_ON_LINUX:
        return False
    is_standard = by_standard_library or module in sys.stdlib_module_names
    return module in _WRITTEN_IN_C or (module.startswith("_") and is_standard)
