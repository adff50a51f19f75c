"""What one process keeps in memory from package to package, within bounds."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from closurescan import limits
from closurescan.closure.elf.symbols import SymbolTable
from closurescan.closure.store.outline import Outline

T = TypeVar("T")


class Recent(Generic[T]):
    """The values last used, up to a total weight."""

    def __init__(self, capacity: int, weigh: Callable[[T], int] = lambda _: 1) -> None:
        self._room = capacity
        self._weigh = weigh
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if key in self._values:
            self._values.move_to_end(key)
            return self._values[key]
        value = self._values[key] = make()
        self._room -= self._weigh(value)
        while self._room < 0 and len(self._values) > 1:
            self._room += self._weigh(self._values.popitem(last=False)[1])
        return value


class Memo:
    """Keeps symbol tables and outlines from one package to the next."""

    def __init__(self) -> None:
        self.symbols = Recent[SymbolTable](96 * limits.MIB, lambda table: table.size + 8192)
        self.outlines = Recent[Outline](256 * limits.MIB, lambda outline: outline.size + 1024)
