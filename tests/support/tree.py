"""A small tree in nixpkgs' layout, as a checkout that a test may edit."""

import shutil

from tests.support.cli import REPOSITORY


class Tree:
    def __init__(self, world, folder):
        self.world = world
        self.folder = shutil.copytree(REPOSITORY / "tests/forecast/tree", folder / "a tree")

    def cli(self, *arguments):
        return self.world.cli(*arguments, "-f", self.folder)

    def causes(self, *names):
        return self.cli("forecast", *(f"python3Packages.{n}" for n in names), "--json").json[
            "causes"
        ]

    def line_at(self, position):
        """The file's name, and the text of the line."""
        path, _, number = position.rpartition(":")
        file = self.folder / path
        return file.name, file.read_text().splitlines()[int(number) - 1].strip()

    def edit(self, file, old, new):
        content = (self.folder / file).read_bytes()
        assert old in content
        (self.folder / file).write_bytes(content.replace(old, new))

    def contents(self):
        return {file: file.read_bytes() for file in self.folder.rglob("*.nix")}
