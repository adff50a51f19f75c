"""An outline, with its functions filled in, against Python's own parser."""

import ast
import sysconfig
import warnings
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from closurescan.pysource.outline import ClassOutline, LazyFunction, PlainFunctions, outline

# Each looks, from close up, as though it began or ended a string or a block.
DECEPTIVE_LINES = [
    'x = """\ndef f():\n"""',
    "x = '''\\'''\nclass C:\n'''",
    'x = """a\\\\"""',
    'x = """\\""""',
    "x = \"\"\"'''\n\"\"\" + '''\"\"\"\n@y\n'''",
    'x = \'"""\'',
    '# """',
    "# continued \\",
    "x = 1 + \\\n2",
    "x = \"a\\\ndef f(): '''\"",
    "x = [\n1,\n'(',  # [\n]",
    "x = (y\n@z)",
    'x = """"""',
]


def nodes_of(statements):
    for each in statements:
        if isinstance(each, PlainFunctions):
            yield from nodes_of(each)
        elif isinstance(each, LazyFunction):
            (node,) = each.body
            node.decorator_list = list(each.decorator_list)
            yield node
        elif isinstance(each, ClassOutline):
            yield ast.ClassDef(**each._asdict() | {"body": list(nodes_of(each.body))})
        else:
            yield each


def described(nodes):
    """Docstrings are left out, since an outline may drop them."""
    return [
        (node.name, *map(described, (node.bases, node.decorator_list, node.body)))
        if isinstance(node, ast.ClassDef)
        else ast.dump(node)
        for node in nodes
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]


def assert_agrees(source):
    with warnings.catch_warnings(action="ignore"):
        expected = ast.parse(source).body
    assert described(nodes_of(outline(source).body)) == described(expected)


@given(st.lists(st.sampled_from(DECEPTIVE_LINES), min_size=4, max_size=4))
def test_strings_comments_and_brackets_neither_start_nor_end_a_block(lines):
    template = "{}\ndef a():\n  pass\n  {}\nclass B:\n  def c():\n    pass\n    {}\n  {}\nimport d"
    assert_agrees(template.format(*lines).encode())


@pytest.mark.parametrize("package", ["asyncio", "email", "importlib", "json", "re", "unittest"])
def test_the_standard_library(package):
    files = list(Path(sysconfig.get_path("stdlib"), package).glob("*.py"))
    assert files
    for file in files:
        assert_agrees(file.read_bytes())
