"""The modules that releases of Python have taken out of the standard library."""

import re

_DROPPED = {
    (3, 9): "dummy_threading _dummy_thread",
    (3, 10): "formatter parser symbol",
    (3, 11): "binhex",
    (3, 12): "asynchat asyncore distutils imp smtpd",
    (3, 13): "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib"
    " ossaudiodev pipes sndhdr spwd sunau telnetlib uu xdrlib",
}


def release_that_dropped(module: str, importer: str) -> str | None:
    """None if the module was never standard, or if the path of `importer` shows an older Python."""
    found = re.search(r"/python(\d)\.(\d+)t?/", importer)
    for release, modules in _DROPPED.items():
        if module in modules.split() and not (found and (int(found[1]), int(found[2])) < release):
            return ".".join(map(str, release))
    return None
