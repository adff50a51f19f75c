"""Whether a shell's tests hold: True, False, or None where only running it would tell."""

from closurescan.launch.shell_words import UNKNOWN, Variables, expand
from closurescan.model.paths import StorePath
from closurescan.store.view import View

HARMLESS = frozenset({"set", "shopt", "echo", "printf", "cd", "mkdir", "true", ":", "umask"})


class Conditions:
    def __init__(self, variables: Variables, view: View | None) -> None:
        self._variables = variables
        self._view = view

    def test(self, words: list[str]) -> bool | None:
        """Whether a command succeeds. The halves of `[[ a && b ]]` come one at a time."""
        if words[0] == "!" and len(words) > 1 and words[1] != "!":
            return negated(self.test(words[1:]))
        if words[0] in HARMLESS or words[0] == "export":
            return True
        if words[0] not in ("[[", "[", "test") and words[-1] != "]]":
            return None
        is_double = words[0] not in ("[", "test")
        words = [word for word in words if word not in ("[[", "[", "test", "]", "]]")]
        operands = [expand(word, self._variables) for word in words]
        if UNKNOWN in "".join(operands) or not operands:
            return None
        if operands[0] == "!" and len(operands) > 1:
            return negated(
                self._compare(operands[1:], has_pattern=is_double and words[-1][0] == "*")
            )
        return self._compare(operands, has_pattern=is_double and words[-1][0] == "*")

    def _compare(self, operands: list[str], *, has_pattern: bool) -> bool | None:
        match operands:
            case [value]:
                return bool(value)
            case ["-z" | "-n" as operator, value]:
                return bool(value) == (operator == "-n")
            case ["-v", name]:
                return name in self._variables
            case ["-d" | "-f" | "-e" | "-r" | "-x" as kind, path] if (
                self._view and self.is_in_closure(path)
            ):
                if (entry := self._view.find(path)) is None:
                    return False
                is_folder = entry.is_folder
                return {
                    "-d": is_folder,
                    "-f": not is_folder,
                    "-x": is_folder or entry.is_executable,
                }.get(kind, True)
            case [left, "=" | "==" | "!=" as operator, right]:
                contains = has_pattern and right.endswith("*")
                if not contains and "*" in right:
                    return None
                return (right[1:-1] in left if contains else left == right) == (operator != "!=")
        return None

    def is_in_closure(self, path: str) -> bool:
        """What the machine holds elsewhere is for the real process to find out."""
        if not self._view or UNKNOWN in path:
            return False
        roots = self._view.roots
        return any(f"{path}/".startswith(f"{root}/") for root in roots) or (
            StorePath.containing(path) is not None and self._view.find(path) is not None
        )


def negated(holds: bool | None) -> bool | None:
    return None if holds is None else not holds
