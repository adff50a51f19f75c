"""How the library tells its caller what it is doing."""

import time
from dataclasses import dataclass, field


@dataclass(eq=False)
class Stage:
    """One stage of the work, and how far it has come."""

    description: str
    total: int | None = None  # steps, where that is known
    is_slow: bool = False  # It is sure to take long, as a build is.
    done: int = 0
    began: float = field(default_factory=time.monotonic)

    @property
    def has_steps_left(self) -> bool:
        return self.done < (self.total or 0)


class Progress:
    """This listener ignores all progress. The command line has subclasses that show it."""

    def stage(self, description: str, total: int | None = None, *, is_slow: bool = False) -> Stage:
        stage = Stage(description, total, is_slow)
        self.show(stage)
        return stage

    def advance(self, stage: Stage, steps: int = 1) -> None:
        """This also brings the stage back, if another has interrupted it."""
        stage.done += steps
        self.show(stage)

    def show(self, stage: Stage) -> None:
        """The work is at this stage now."""

    def warn(self, message: str) -> None:
        """Something went wrong that changes no result."""
