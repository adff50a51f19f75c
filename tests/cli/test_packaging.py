"""What can be checked of the Nix packaging with no nixpkgs at hand."""

import json
import re
import tomllib

import closurescan
from tests.support.cli import REPOSITORY


def test_every_nix_file_parses(each_world):
    files = [REPOSITORY / "flake.nix", *REPOSITORY.glob("nix/*.nix")]
    assert each_world.run("nix-instantiate", "--parse", *files, check=False).stderr == ""


def test_the_package_has_the_version_and_the_dependencies_of_the_project(world):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    names = [re.match(r"[\w-]+", requirement)[0] for requirement in project["dependencies"]]
    offered = "".join(f'{name} = "{name}"; ' for name in names)
    expression = f"""let recipe = import {REPOSITORY}/nix/package.nix; in
      recipe (builtins.functionArgs recipe // {{
        lib = builtins;
        python3Packages = rec {{
          {offered}
          tree-sitter-grammars = {{ inherit tree-sitter-nix; }};
          buildPythonApplication = p: [ p.version p.dependencies ];
        }};
      }})"""
    shown = world.run("nix-instantiate", "--eval", "--strict", "--json", "-E", expression)
    assert json.loads(shown.stdout) == [closurescan.__version__, names]
