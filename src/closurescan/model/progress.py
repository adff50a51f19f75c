"""How the library tells its caller what it is doing."""


class Progress:
    """This listener ignores all progress. The command line has a subclass that shows it."""

    def stage(self, description: str, total: int | None = None) -> None:
        """A new stage begins, of `total` steps if that is known."""

    def advance(self, steps: int = 1) -> None:
        """Steps of the current stage are done."""

    def warn(self, message: str) -> None:
        """Something went wrong that changes no result."""
