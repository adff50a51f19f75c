"""What one process keeps in memory from package to package, within bounds."""

import gc
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from closurescan import limits
from closurescan.elf.symbols import SymbolTable
from closurescan.pysource.outline import Outline

T = TypeVar("T")


class Recent(Generic[T]):
    """The values last used, up to a total weight."""

    def __init__(self, capacity: int, weigh: Callable[[T], int] = lambda _: 1) -> None:
        self._room = capacity
        self._weigh = weigh
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if (value := self.peek(key)) is None:
            self.put(key, value := make())
        return value

    def peek(self, key: Hashable) -> T | None:
        if key in self._values:
            self._values.move_to_end(key)
        return self._values.get(key)

    def put(self, key: Hashable, value: T) -> None:
        if key in self._values:
            self._room += self._weigh(self._values.pop(key))
        self._values[key] = value
        self._room -= self._weigh(value)
        while self._room < 0 and len(self._values) > 1:
            self._drop(self._weigh(self._values.popitem(last=False)[1]))

    def _drop(self, weight: int) -> None:
        self._room += weight


class RecentCycles(Recent[T]):
    """For values that hold cycles. Python seldom looks for those among objects as old as these."""

    def __init__(self, capacity: int, weigh: Callable[[T], int]) -> None:
        super().__init__(capacity, weigh)
        self._most_garbage = capacity // 2
        self._garbage = 0

    def _drop(self, weight: int) -> None:
        super()._drop(weight)
        self._garbage += weight
        if self._garbage > self._most_garbage:
            self._garbage = 0
            gc.collect()


class Memo:
    def __init__(self) -> None:
        self.symbols = Recent[SymbolTable](96 * limits.MIB, lambda table: table.size + 8192)
        self.outlines = Recent[Outline](256 * limits.MIB, lambda outline: outline.size + 1024)
        self.imports = RecentCycles[list[Any]](
            256 * limits.MIB, lambda some: sum(r.size for r in some)
        )
