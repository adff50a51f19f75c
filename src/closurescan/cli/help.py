"""Help that speaks of the command line, and not of Python."""

import re
from typing import Any

from typer.core import TyperCommand

_PYTHON_TYPE = re.compile(r"<(?:list\[\w+\]|str)>")


class PlainHelp(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        """Blank out the type that Typer shows beside each argument, keeping the columns."""
        return _PYTHON_TYPE.sub(lambda found: " " * len(found[0]), super().get_help(ctx))
