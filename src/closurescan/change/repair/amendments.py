"""The amendments that might cure a pin or a forgotten dependency. Only evaluation tells which do."""

import re
from collections.abc import Iterator
from itertools import product

from tree_sitter import Node

from closurescan.change.repair.patch import Amendment, is_bound, separator_of
from closurescan.forecast.sites import Site, sites_in
from closurescan.nix.syntax import (
    Change,
    NixFile,
    ancestors,
    bindings_of,
    call_around,
    descendants,
    field,
    names_bound_by,
    text_of,
)

# Where `stdenv` is itself the pinned one, gccStdenv is still the set's.
_NAMES_OF_THE_SETS = ("stdenv", "gccStdenv")
_CUDA_STDENV = "cudaPackages.backendStdenv"
_BINDS_TIGHTLY = ("apply_expression", "list_expression", "select_expression")
_FOR_THE_BUILDER = re.compile(r"(?:buildPackages|pkgsBuild\w+)\.")
_LIB_OUTPUT = (".lib", "-lib")
_LISTS = ("dependencies", "propagatedBuildInputs")
_USUALLY_LATER = ("optional-dependencies", "nativeCheckInputs", "pythonImportsCheck", "meta")
_WAY_TO_THE_LIST = {"with_expression": "body", "binary_expression": "left"}
_BUILDER = re.compile(r"([\w.]+\.)buildPython(?:Package|Application)")


def amendments_at(
    pin: Site, *, keeps_compiler: bool, uses_cuda: bool = False
) -> Iterator[Amendment]:
    """Yield the edits of a pin: of its line, and of all that name its toolchain, as for CC and CXX."""
    if keeps_compiler and (backend := _cuda_stdenv_for(pin, uses_cuda=uses_cuda)):
        yield Amendment(pin.file, (Change.replacing(pin.node, backend),), (), pin.name or "")
    alike = [site for site in sites_in(pin.file) if pin.name and site.name == pin.name]
    choices = [[pin]]
    if len(alike) > 1:
        choices.append(alike)
    for sites, stdenv in product(choices, _NAMES_OF_THE_SETS):
        if not all(map(_has_substitute, sites)):
            return
        writers = [_Writer(site, stdenv) for site in sites]
        changes = tuple(each.change(keeps_compiler=keeps_compiler) for each in writers)
        needs = sorted(set().union(*(each.needs for each in writers)))
        yield Amendment(pin.file, changes, tuple(needs), pin.name or "stdenv")


def _cuda_stdenv_for(pin: Site, *, uses_cuda: bool) -> str | None:
    """Name nixpkgs' stdenv that has a compiler for CUDA and the set's runtime, if that fits here."""
    text = text_of(pin.node)
    if pin.stdenv != text:
        return None
    is_one_choice = pin.node.parent is not None and pin.node.parent.type == "if_expression"
    if is_bound("cudaPackages", pin.node) and (uses_cuda or is_one_choice):
        return _CUDA_STDENV
    if uses_cuda and text.startswith("pkgs."):
        return f"pkgs.{_CUDA_STDENV}"
    return None


def _has_substitute(site: Site) -> bool:
    """Whether the set has the same tool. A forecast would pass an edit that only takes it away."""
    end = site.node.end_byte
    is_run_unwrapped = text_of(site.node).endswith(f"{site.name}.cc") and not site.stdenv
    if is_run_unwrapped and site.file.between(end, end + 5) == "}/bin":
        return False
    is_part_of_llvm = site.name.startswith("llvmPackages") and not site.stdenv
    return not is_part_of_llvm or text_of(site.node).endswith(".clang")


class _Writer:
    """Writes the Nix code that takes the place of one pin."""

    def __init__(self, site: Site, stdenv: str) -> None:
        self.needs: list[str] = []
        self._site = site
        self._stdenv = stdenv
        self._text = text_of(site.node)
        call = call_around(site.node)
        # The way from a stdenv to what the pin names. A bare compiler is its stdenv's `cc`.
        self._selection = self._text.removeprefix(site.stdenv) if site.stdenv else ".cc"
        self._override = call if call and call.function == "overrideCC" else None
        # It may name a compiler's libraries, and not the compiler in its wrapper.
        unwrapped = ".cc.cc" if site.stdenv else ".cc"
        self._is_runtime = self._text.endswith((*_LIB_OUTPUT, unwrapped))

    def change(self, *, keeps_compiler: bool) -> Change:
        if compiler := self._site.other_language:
            # No stdenv has its runtime, and nixpkgs' wrapper for it takes no other libraries.
            rest = self._text.partition(self._site.name)[2]
            return Change.replacing(self._site.node, self._name(compiler) + rest)
        if self._is_runtime:
            return self._sets_runtime()
        if keeps_compiler:
            return self._keeping()
        return self._dropping()

    def _keeping(self) -> Change:
        """Keep the compiler, and link the set's runtime."""
        node, stdenv = self._site.node, self._site.stdenv
        if stdenv == self._text:
            return _expression(node, self._with_sets_libraries(self._text))
        if call := self._override:
            return _expression(call.node, self._with_sets_libraries(f"({text_of(call.node)})"))
        stdenv = stdenv or f"({self._name('overrideCC')} {self._name(self._stdenv)} {self._text})"
        return Change.replacing(node, f"({self._with_sets_libraries(stdenv)}){self._selection}")

    def _dropping(self) -> Change:
        if call := self._override:
            return Change.replacing(call.node, text_of(call.arguments[0]))
        return Change.replacing(self._site.node, self._name(self._stdenv) + self._selection)

    def _with_sets_libraries(self, stdenv: str) -> str:
        return f"{self._name('stdenvAdapters')}.useLibsFrom {self._name(self._stdenv)} {stdenv}"

    def _sets_runtime(self) -> Change:
        compiler = f"{self._name(self._stdenv)}.cc.cc"
        if self._text.endswith(_LIB_OUTPUT):
            return _expression(self._site.node, f"{self._name('lib')}.getLib {compiler}")
        return Change.replacing(self._site.node, compiler)

    def _name(self, name: str) -> str:
        """Reach a name as the file reaches the toolchain: through `pkgs.`, a `with`, or an argument."""
        site = self._site
        prefix = self._text.partition(site.name)[0] if site.name else ""
        if _FOR_THE_BUILDER.search(prefix) and name != site.other_language:
            prefix = _FOR_THE_BUILDER.sub("", prefix)  # Its libraries would not run on the host.
        if is_bound(name, site.node) and (name == "lib" or not prefix):
            return name
        if not prefix and is_bound(self._text.partition(".")[0], site.node):
            self.needs.append(name)
        return prefix + name


def _expression(node: Node, call: str) -> Change:
    if node.parent and node.parent.type in _BINDS_TIGHTLY:
        call = f"({call})"
    return Change.replacing(node, call)


def adding(dependency: str, file: NixFile, line: int) -> Amendment | None:
    """Add a dependency to the package whose `meta.position` is on that line."""
    bindings = _package_at(file, line)
    if not bindings:
        return None
    last = list(bindings.values())[-1]
    lists = (field(bindings[name], "expression") for name in _LISTS if name in bindings)
    listed = next(lists, None)
    items = _unconditional_list(listed)
    name, needs, beside = dependency, [], ""
    if not (items and any(outer.type == "with_expression" for outer in ancestors(items))):
        if builder := _BUILDER.search(file.text):
            name = builder[1] + dependency  # The set that has the builder has the dependency too.
        elif not is_bound(dependency, last):
            needs.append(dependency)
    if items:
        change = _inserted(name, file, items)
        neighbours = [text_of(item) for item in items.named_children]
        earlier = [each for each in neighbours if each < dependency]
        beside = max(earlier, default=min(neighbours, default=""))
    elif listed:
        change = Change(listed.start_byte, listed.start_byte, f"[ {name} ] ++ ")
    else:
        later = next((each for key, each in bindings.items() if key in _USUALLY_LATER), last)
        gap = _line_break(file, later)
        text = f"dependencies = [ {name} ];" + gap.rstrip(" \t") + gap
        change = Change(later.start_byte, later.start_byte, text)
    return Amendment(file, (change,), tuple(needs), beside)


def _package_at(file: NixFile, line: int) -> dict[str, Node]:
    """The bindings of the innermost set around the line that describes a package."""
    found: dict[str, Node] = {}
    for node in descendants(file.root, "attrset_expression", "rec_attrset_expression"):
        if file.line_of(node) <= line <= file.line_of(node) + text_of(node).count("\n"):
            bindings: dict[str, Node] = {}
            for binding in bindings_of(node):
                bindings |= dict.fromkeys(names_bound_by(binding), binding)
            if not bindings.keys().isdisjoint(("pname", "name", "src", *_LISTS)):
                found = bindings
    return found


def _unconditional_list(node: Node | None) -> Node | None:
    while node and node.type in _WAY_TO_THE_LIST:
        node = field(node, _WAY_TO_THE_LIST[node.type])
    if node and node.type == "list_expression":
        return node
    return None


def _inserted(name: str, file: NixFile, items: Node) -> Change:
    """Keep the list in order, and lay it out as nixfmt would where the file is laid out so."""
    elements = items.children_by_field_name("element")
    texts = [text_of(element) for element in elements]
    is_sorted = texts == sorted(texts)
    if "\n" not in text_of(items) and len(elements) == len(items.named_children):
        names = [*texts, name]
        if is_sorted:
            names.sort()
        if len(names) > 1 and re.match(r"\{\r?\n", file.text):
            gap = _line_break(file, items)
            return Change.replacing(items, "[" + "".join(f"{gap}  {n}" for n in names) + f"{gap}]")
        return Change.replacing(items, f"[ {' '.join(names)} ]")
    later = next((each for each in elements if text_of(each) > name), None)
    if later and is_sorted:
        gap = separator_of(file, elements) or _line_break(file, later)
        while (above := later.prev_named_sibling) and _is_comment_line(file, above):
            later = above
        return Change(later.start_byte, later.start_byte, name + gap)
    last = items.named_children[-1] if items.named_children else items.children[0]
    return Change(last.end_byte, last.end_byte, _line_break(file, last) + name)


def _is_comment_line(file: NixFile, node: Node) -> bool:
    return node.type == "comment" and file.between(0, node.start_byte).rstrip(" \t").endswith("\n")


def _line_break(file: NixFile, node: Node) -> str:
    """The end of a line, and the indent of the line on which the node starts."""
    line = file.between(0, node.start_byte).rpartition("\n")[2]
    ending = "\r\n" if "\r\n" in file.text else "\n"
    return ending + line.removesuffix(line.lstrip())
