"""The errors that closurescan expects. Anything else that escapes is a bug."""


class ClosurescanError(Exception):
    """The run could not finish. The message is written for the user."""

    exit_status = 3


class UsageError(ClosurescanError):
    """The command line, or a file that it names, is wrong."""

    exit_status = 2


class UnreadableError(ClosurescanError):
    """Something that a verdict depends on could not be evaluated, fetched or read."""


class FormatError(UnreadableError):
    """Bytes do not follow their format, or go beyond one of the stated limits."""


class TransientError(UnreadableError):
    """A cache failed in a way that may pass, perhaps after `wait` seconds."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class TimeLimitError(ClosurescanError):
    """A subprocess ran out of time, and was ended."""


class MemoryLimitError(ClosurescanError):
    """A subprocess outgrew its memory allowance, and was ended."""


class SandboxLimitError(ClosurescanError):
    """Code in the sandbox took more of something than it may, and was ended."""


class NoRoomError(ClosurescanError):
    """Archives cannot be unpacked on this machine, so their code cannot be run."""


class StillRunningError(ClosurescanError):
    """A program has started and has not ended, as a daemon does not."""
