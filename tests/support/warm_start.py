"""Starts closurescan as a fork of a Python that has imported it already.

Imports are more than half of a small scan, and the tests make over a thousand scans. Each fork is
still a process of its own, with its own arguments, variables, folder and streams.
"""

import atexit
import contextlib
import gc
import importlib
import os
import pickle
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile

_LONGEST_REQUEST = 1 << 20
# A Python reads these once, as it starts.
_READ_AT_START = ("PYTHON", "LC_", "LANG", "LD_", "TZ")


def _start_up_settings(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class WarmPython:
    def __init__(self, env):
        self._settings = _start_up_settings(env)
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", __file__], stdin=theirs, stdout=subprocess.DEVNULL, env=env
            )

    def close(self):
        self._channel.close()
        self._server.wait()

    def can_stand_in(self, env):
        return _start_up_settings(env) == self._settings

    def run(self, arguments, env, timeout, cwd=None):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            request = pickle.dumps((arguments, dict(env), cwd or os.getcwd()))
            socket.send_fds(self._channel, [request], [theirs.fileno(), out.fileno(), err.fileno()])
            theirs.close()
            ours.settimeout(timeout)
            pid = int(ours.recv(16))
            try:
                status = int(ours.recv(16))
            except TimeoutError:
                os.kill(pid, signal.SIGKILL)
                raise
            out.seek(0)
            err.seek(0)
            return subprocess.CompletedProcess(arguments, status, out.read(), err.read())


def _wait_for_requests():
    """Returns only in a fork, which has been set up as the request says."""
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors, _, _ = socket.recv_fds(channel, _LONGEST_REQUEST, 3)
        if not request:
            sys.exit()
        if not os.fork():
            channel.close()
            _fork_and_report(*descriptors)
            sys.argv[1:], env, folder = pickle.loads(request)
            os.environ.clear()
            os.environ.update(env)
            os.chdir(folder)
            return
        for descriptor in descriptors:
            os.close(descriptor)


def _fork_and_report(reply, out, err):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        os.write(reply, b"%d" % pid)
        with contextlib.suppress(OSError):
            os.write(reply, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.dup2(out, 1)
    os.dup2(err, 2)
    for descriptor in (reply, out, err):
        os.close(descriptor)


def _leave(statuses):
    """Spares a fork the taking apart of every module, which is a fifth of a small scan."""
    if statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(statuses[0])


if __name__ == "__main__":
    statuses = []
    atexit.register(_leave, statuses)  # The first to be registered is called last.

    import closurescan
    from closurescan.cli.main import main

    for module in pkgutil.walk_packages(closurescan.__path__, "closurescan."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    gc.freeze()
    _wait_for_requests()
    try:
        main()
    except SystemExit as ending:
        statuses.append(ending.code)
