from enum import StrEnum
from typing import Annotated

from typer import Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Json, NixFlags
from closurescan.cli.targets import takes_targets
from closurescan.closure.runtimes.releases import CXX_RUNTIME
from closurescan.report import graphs


class Format(StrEnum):
    """How a graph is drawn."""

    TABLE = "table"
    TREE = "tree"
    DOT = "dot"
    MERMAID = "mermaid"


_DRAWINGS = {
    Format.TABLE: graphs.table_lines,
    Format.TREE: graphs.tree_lines,
    Format.DOT: graphs.dot_lines,
    Format.MERMAID: graphs.mermaid_lines,
}


@subcommand("graph", "python3Packages.jax --format tree")
@takes_targets("TARGET")
def command(
    target: str,
    nix: NixFlags,
    *,
    drawing: Annotated[Format, Option("--format", help="How to show it.")] = Format.TABLE,
    soname: Annotated[str, Option("--soname", metavar="NAME", help="The library.")] = CXX_RUNTIME,
    as_json: Json = False,
) -> None:
    """Show which libstdc++ each store path links, and why each copy is in the closure.

    TARGET is an attribute, a flake#attribute, a store path, a folder, a wheel or a file.
    """
    from closurescan.scanner.queries.graph import graph_of  # It needs networkx.

    with output.progress() as progress:
        graph = graph_of(target, soname, nix, progress)
    if graph.basis:
        output.say(f"{target} is not built, so this is a forecast from its derivations")
    if as_json:
        output.show_json(**vars(graph))
    else:
        output.show(_DRAWINGS[drawing](graph))
