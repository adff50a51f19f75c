"""What the commands that the shell reader does not follow may do to a shell's variables."""

import re

from closurescan.loader.launch.environment import DECISIVE_VARIABLES
from closurescan.loader.launch.shell_words import UNKNOWN
from closurescan.loader.launch.wrappers import is_launcher

SUCCEED = frozenset({":", "true", "echo", "umask", "ulimit"})
SET_NOTHING = frozenset(
    """bg bind caller command compgen complete compopt dirs disown exit fg hash help history jobs kill
    logout suspend times type unalias wait""".split()  # noqa: SIM905
)
# These get here only in a form that is not followed.
_MAY_SET_ANYTHING = frozenset(
    """. addToSearchPath break continue coproc enable eval fc getopts mapfile read readarray set source
    unset""".split()  # noqa: SIM905
)
# A command that is handed the name of such a variable, and not its value, may set it.
NAMES_A_VARIABLE = re.compile(rf"(?<![\w$])(?<!\$\{{)(?:{'|'.join(DECISIVE_VARIABLES)})\b")


def may_set_a_variable(argv: list[str]) -> bool:
    """Whether a command that is not followed could change a variable of this very shell."""
    name, rest = argv[0], " ".join(argv[1:])
    if name in _MAY_SET_ANYTHING:
        return True
    if name == "printf":
        return rest.startswith("-v")
    if name == "shopt":
        return re.search("lastpipe|nocasematch|localvar|allexport", rest) is not None
    if name == "trap" and re.search(r"\b(?:DEBUG|RETURN|ERR)\b", rest):
        return True
    if "/" in name or is_launcher(name):  # A program has a process of its own.
        return False
    return UNKNOWN in name or NAMES_A_VARIABLE.search(f"{name} {rest}") is not None
