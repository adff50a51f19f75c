"""Rewrites a module at random, in ways that keep its meaning."""

import ast
import io
import tokenize
from itertools import count, pairwise

_REMARKS = ["import nothing", "(", "]", "'''", '"', "def f():", "x" * 700, "\\ "]


def rewritten(source, chance):
    tree = ast.parse(source)
    names = (f"helper_{number}" for number in count())
    tree.body = [new for node in tree.body for new in _restructured(node, chance, names)]
    text = _laid_out(ast.unparse(ast.fix_missing_locations(tree)) + "\n", chance)
    return text.replace("\n", chance.choice(["\n", "\r\n"]))


def _restructured(node, chance, names):
    """Bury a statement in helpers, a late round of a loop, a long class or a condition."""
    bound = {
        n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    }
    bound |= {
        (n.asname or n.name).partition(".")[0] for n in ast.walk(node) if isinstance(n, ast.alias)
    }
    bound |= {n.name for n in ast.walk(node) if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    declared = f"global {', '.join(sorted(bound))}" if bound else "pass"
    helpers = [next(names) for _ in range(chance.choice([1, 6, 120]))]
    chain = "".join(f"def {b}():\n {a}()\n" for a, b in pairwise(helpers))
    filler = "".join(f" def {name}(self):\n  return 0\n" for name in helpers)
    template = chance.choice(
        [
            "HERE",
            "if True:\n HERE",
            "for turn in range(70):\n if turn == 69:\n  HERE",
            f"def {helpers[0]}():\n {declared}\n HERE\n{chain}{helpers[-1]}()",
            f"class Holder:\n{filler} def run(self, text):\n  {declared}\n  HERE\n"
            f"Holder().run('{'x' * 1500}')",
        ]
    )

    class Filling(ast.NodeTransformer):
        def visit_Expr(self, found):
            return node if getattr(found.value, "id", None) == "HERE" else found

    return Filling().visit(ast.parse(template)).body


def _laid_out(text, chance):
    """Add comments and docstrings, and break lines inside brackets at the margin."""
    lines = text.splitlines(keepends=True)
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(text).readline))):
        row, column = token.end[0] - 1, token.end[1]
        remark = f"  # {chance.choice(_REMARKS)}"
        if chance.random() > 0.3 or "f'" in token.line:
            continue
        if token.type == tokenize.NEWLINE:
            lines[row] = lines[row][:-1] + remark + chance.choice(["\n", f"\n\n{remark.strip()}\n"])
        elif token.type == tokenize.OP and token.string in "([{":
            lines[row] = f"{lines[row][:column]}{remark}\n{lines[row][column:]}"
        elif token.string == "import" and token.line.lstrip().startswith("import"):
            lines[row] = lines[row].replace("import", '"""doc"""; import \\\n', 1)
    return "".join(lines)
