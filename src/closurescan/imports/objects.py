"""Attributes, truth and iteration of the values that scanned code holds."""

import builtins
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from closurescan.imports import libraries, natives, standard_library
from closurescan.imports.state import State
from closurescan.imports.values import (
    ABSENT,
    ATTRIBUTE_ERROR,
    MORE,
    OS_ERROR,
    SYS_PATH,
    UNKNOWN,
    Class,
    Descriptor,
    Function,
    Generator,
    Instance,
    Items,
    Known,
    Library,
    Marker,
    Method,
    Module,
    NotFound,
    Partial,
    RaisedError,
    Super,
    Table,
)

_PATH_ATTRIBUTES = frozenset({"name", "parent", "parents", "parts", "stem", "suffix", "suffixes"})
_VERSION_FIELDS = {"major": 0, "minor": 1, "micro": 2}
_ALWAYS_TRUE = frozenset({Module, Function, Partial, Method, Library, RaisedError, Generator})
_PLAIN_BASES = (Known("builtins.object"), Known("abc.ABC"))


class Objects(ABC):
    state: State
    module: Module

    @abstractmethod
    def call(
        self, function: object, arguments: Sequence[object], named: dict[Any, object] | None = None
    ) -> object: ...

    @abstractmethod
    def yielded_by(self, generator: Generator) -> Sequence[object]: ...

    def truth(self, value: object) -> bool | None:
        kind = type(value)
        if kind in natives.SCALARS:
            return bool(value)
        if kind is Marker:
            return None
        if kind in _ALWAYS_TRUE or kind is NotFound:
            return kind is not NotFound
        if isinstance(value, tuple | Items | Table):
            items = value if isinstance(value, tuple) else self.state.heap.read(value)
            return True if any(item is not MORE for item in items) else None if items else False
        if isinstance(value, Instance) and not value.of.is_foreign:
            tests = (self.inherited(value.of, name) for name in ("__bool__", "__len__"))
            return all(test is ABSENT for test in tests) or None
        return isinstance(value, Class) or None

    def elements(self, value: object) -> Sequence[object]:
        if isinstance(value, Generator):
            return self.yielded_by(value)
        return tuple(natives.items_of(self.state, value))

    def attribute(self, owner: object, name: str) -> object:
        match owner:
            case Marker():
                return UNKNOWN
            case Known():
                return standard_library.member(self.state, f"{owner.name}.{name}")
            case Module():
                return self._of_module(owner, name)
            case Instance():
                return self._of_instance(owner, name)
            case Class():
                return self._of_class(owner, name)
            case Super():
                return self._of_super(owner, name)
            case Function(code=code) if name == "__name__":
                return getattr(code, "name", UNKNOWN)
            case Descriptor() if name in ("setter", "deleter"):
                return Partial(Known("functools.update_wrapper"), (owner,))
            case Library():
                return libraries.symbol_of(self.state, owner, name)
            case NotFound():
                raise RaisedError(ATTRIBUTE_ERROR, owner.failure)
            case RaisedError():
                text = owner.message or UNKNOWN
                return {"name": owner.module or UNKNOWN, "msg": text, "args": (text,)}.get(
                    name, UNKNOWN
                )
            case tuple() if name in _VERSION_FIELDS:
                return natives.subscript(self.state, owner, _VERSION_FIELDS[name])
            case PurePosixPath() if name in _PATH_ATTRIBUTES:
                return (
                    tuple(getattr(owner, name))
                    if name in ("parents", "suffixes")
                    else getattr(owner, name)
                )
            case str() | bytes():
                return Method(owner, name) if hasattr(owner, name) else self._no_attribute()
            case PurePosixPath() if name == "__enter__":  # as importlib.resources hands it out
                return Partial(Known("contextlib.nullcontext"), (owner,))
            case PurePosixPath() | Items() | Table() if not name.startswith("__"):
                return Method(owner, name)
        return UNKNOWN

    def set_attribute(self, owner: object, name: object, value: object) -> None:
        if isinstance(owner, Module | Instance | Class):
            natives.store(self.state, owner.names, name, value)
        elif owner == Known("sys") and name == "path":
            natives.store(self.state, SYS_PATH, slice(None), value)

    def inherited(self, kind: Class, name: str | Marker, after: Table | None = None) -> object:
        """Look a name up along a class's ancestors, or along those that come `after` one."""
        for each in (kind, *kind.ancestors):
            if isinstance(each, Class):
                names = self.state.heap.read(each.names)
                if after is None and name in names:
                    return names[name]
                after = None if each.names is after else after
        return ABSENT

    def new_class(
        self, name: str, bases: Sequence[object], names: Table, *, is_foreign: bool
    ) -> Class:
        lineage = [
            each
            for base in bases
            if isinstance(base, Class | Known)
            for each in (base, *(base.ancestors if isinstance(base, Class) else ()))
        ]
        is_foreign |= any(
            base.is_foreign if isinstance(base, Class) else base not in _PLAIN_BASES
            for base in bases
        )
        # Keeping each class at its last place gives Python's own order in all usual cases.
        return Class(name, names, tuple(dict.fromkeys(lineage[::-1]))[::-1], is_foreign)

    def exception_names(self, value: object, *, ancestors: bool) -> frozenset[str]:
        """Name the exception classes in a value, and if asked those that they derive from."""
        names = set()
        for item in value if isinstance(value, tuple) else (value,):
            kind = item.of if isinstance(item, Instance) else item
            for each in (kind, *(kind.ancestors if ancestors and isinstance(kind, Class) else ())):
                if isinstance(each, Class | Known):
                    names.add(name := each.name.rpartition(".")[2])
                    if ancestors and isinstance(standard := getattr(builtins, name, None), type):
                        names.update(ancestor.__name__ for ancestor in standard.__mro__)
        return frozenset(names | OS_ERROR if ancestors and "OSError" in names else names)

    def _of_module(self, module: Module, name: str) -> object:
        names = self.state.heap.read(module.names)
        if name in names:
            return names[name]
        if name == "__dict__":
            return self.call(Known("builtins.vars"), [module])
        getter = names.get("__getattr__")
        if getter is UNKNOWN and self.state.find(name, module):
            guess = f"{module.name} importing {name} on first use"
            with self.state.guessing(lambda: guess):
                return self.state.require(f"{module.name}.{name}", module)
        is_lazy = getter is not None and not name.startswith("__")
        return self.call(getter, [name]) if is_lazy else UNKNOWN

    def _of_instance(self, instance: Instance, name: str) -> object:
        names = self.state.heap.read(instance.names)
        if name in names:
            return names[name]
        if name == "__class__":
            return instance.of
        if name == "__dict__":
            return self.call(Known("builtins.vars"), [instance])
        found = self.inherited(instance.of, name)
        if found is not ABSENT:
            return self._bound(found, instance)
        if MORE in names or name.startswith("__"):
            return UNKNOWN
        if (getter := self.inherited(instance.of, "__getattr__")) is not ABSENT:
            return self.call(getter, [instance, name])
        return self._no_attribute() if self._is_stateless(instance) else UNKNOWN

    def _is_stateless(self, instance: Instance) -> bool:
        """Whether it has only methods. Unfollowed code may have given other objects attributes."""
        kind, read = instance.of, self.state.heap.read
        if kind.is_foreign or read(instance.names) or not read(kind.names):
            return False
        return self.inherited(kind, "__init__") is ABSENT and self.inherited(kind, MORE) is ABSENT

    def _of_class(self, kind: Class, name: str) -> object:
        return kind.name if name == "__name__" else self._bound(self.inherited(kind, name), kind)

    def _of_super(self, proxy: Super, name: str) -> object:
        receiver = proxy.receiver
        kind = receiver.of if isinstance(receiver, Instance) else receiver
        found = self.inherited(kind, name, proxy.after)
        if name == "__new__":
            return Known("builtins.object.__new__") if found is ABSENT else found
        return self._bound(found, receiver)

    def _bound(self, member: object, receiver: Instance | Class) -> object:
        """Apply the descriptor protocol to what a class holds."""
        kind = receiver.of if isinstance(receiver, Instance) else receiver
        match member:
            case Function():
                return member if receiver is kind else Partial(member, (receiver,))
            case Descriptor("staticmethod", function):
                return function
            case Descriptor("classmethod", function):
                return Partial(function, (kind,))
            case Descriptor(function=function):
                return member if receiver is kind else self.call(function, [receiver])
            case Instance() if self.inherited(member.of, "__get__") is not ABSENT:
                return UNKNOWN
        # A dataclass or an enumeration makes something else of the values in its body.
        return (
            UNKNOWN
            if member is ABSENT or (kind.is_foreign and type(member) is not Library)
            else member
        )

    def _no_attribute(self) -> object:
        return self.state.raise_if_caught("AttributeError")
