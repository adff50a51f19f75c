"""A git copy of the example set, in a private store."""

from tests.support.world import World

PIN = ("config.cudaSupport or false", "true")
GIT = ("git", "-c", "user.name=t", "-c", "user.email=t@localhost")


class Checkout(World):
    @classmethod
    def of_example_set(cls, root, nix_folder=None):
        checkout = cls(root, nix_folder)
        checkout.install_example_set()
        (root / "tmp").mkdir()
        checkout.git("init", "-q", "-b", "master")
        checkout.commit("base")
        return checkout

    def git(self, *arguments, folder=None):
        local = ("-c", "protocol.file.allow=always", "-C", folder or self.pkgs)
        return self.run(*GIT, *local, *arguments).stdout.strip()

    def commit(self, subject):
        self.git("add", "-A")
        self.git("commit", "-qm", subject, "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def edit(self, old, new, file="default.nix"):
        text = (self.pkgs / file).read_text()
        assert old in text
        (self.pkgs / file).write_text(text.replace(old, new))

    def add_package(self, text):
        self.edit("      solvers = ", f"      {text}\n      solvers = ")

    def review(self, *arguments, folder=None, env=None, **options):
        temporary = self.root / "tmp"
        env = {"TMPDIR": str(temporary), **(env or {})}
        ran = self.cli("review", *arguments, "-C", folder or self.pkgs, env=env, **options)
        assert list(temporary.iterdir()) == []
        return ran


def names(packages):
    return sorted(package["target"].rpartition(".")[2] for package in packages)
