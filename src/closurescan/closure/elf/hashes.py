"""The tables through which the loader finds a symbol by its name: DT_GNU_HASH and DT_HASH."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from closurescan.closure.elf.image import Abi, Image, Tag

Key = tuple[bytes, int]  # a name as files store it, and its GNU hash

_DIGITS = b"0123456789abcdefghijklmnopqrstuvw"  # A byte takes two of them.
_HIGH_DIGIT = bytes(_DIGITS[byte // 33] for byte in range(256))
_LOW_DIGIT = bytes(_DIGITS[byte % 33] for byte in range(256))
_LONGEST_NUMBER = 640  # digits, which `int` reads under any setting


@lru_cache(maxsize=1 << 14)
def key_of(name: bytes) -> Key:
    """The hash reads a name as a number in base 33, which `int` does far sooner than a loop."""
    value = 5381
    for start in range(0, len(name), _LONGEST_NUMBER):
        piece = name[start : start + _LONGEST_NUMBER]
        high, low = int(piece.translate(_HIGH_DIGIT), 33), int(piece.translate(_LOW_DIGIT), 33)
        value = (value * 33 ** len(piece) + 33 * high + low) & 0xFFFFFFFF
    return name, value


class GnuHashTable:
    """Finds the symbols that may have a name, among those that a file defines."""

    def __init__(self, data: bytes, abi: Abi) -> None:
        words = abi.integers(data, "I")
        bucket_count, self.first_symbol, bloom_words, self._shift = words[:4]
        buckets = 4 + bloom_words * abi.bits // 32
        self._bits, self._bloom = abi.bits, abi.words(data[16 : 4 * buckets])
        self._buckets = words[buckets : buckets + bucket_count]
        # Each symbol from the first has its hash here, with the lowest bit set where a chain ends.
        self.chains = words[buckets + bucket_count :]

    @staticmethod
    def read(image: Image) -> tuple[bytes, int]:
        """Give the table, and the number of symbols, which only the end of its last chain tells."""
        start, integers = image.offset_of(Tag.GNU_HASH), image.abi.integers
        bucket_count, first_symbol, bloom_words = image.unpack("III", start)
        buckets = start + 16 + bloom_words * image.abi.bits // 8
        chains = buckets + 4 * bucket_count
        last = max(integers(image.source.read(buckets, 4 * bucket_count), "I"), default=0)
        count = first_symbol
        if last and last >= first_symbol:
            rest = image.source.read_up_to(chains + 4 * (last - first_symbol), 1 << 16)
            ends = (n for n, word in enumerate(integers(rest, "I")) if word & 1)
            count = last + next(ends, 0) + 1
        return image.source.read(start, chains + 4 * (count - first_symbol) - start), count

    def likely(self, keys: list[Key]) -> list[Key]:
        """Leave out the names that the table's Bloom filter rules out, which is most absent ones."""
        bloom, bits, shift = self._bloom, self._bits, self._shift
        if not bloom:
            return keys
        count, likely = len(bloom), []
        for key in keys:
            wanted = key[1]
            word = bloom[wanted // bits % count]
            if word >> (wanted % bits) & 1 and word >> ((wanted >> shift) % bits) & 1:
                likely.append(key)
        return likely

    def chain(self, key: Key) -> Iterable[int]:
        if not self._buckets:
            return ()
        wanted, found = key[1], []
        index = self._buckets[wanted % len(self._buckets)]
        while index:
            word = self.chains[index - self.first_symbol]
            if word ^ wanted <= 1:
                found.append(index)
            if word & 1:
                break
            index += 1
        return found


class SysvHashTable:
    """Does the same for the older kind of table. A file with neither kind defines nothing."""

    def __init__(self, data: bytes, abi: Abi) -> None:
        self._words = abi.integers(data, "I")

    @staticmethod
    def read(image: Image) -> tuple[bytes, int]:
        if Tag.HASH not in image.tags:
            return b"", 0
        start = image.offset_of(Tag.HASH)
        bucket_count, count = image.unpack("II", start)
        return image.source.read(start, 4 * (2 + bucket_count + count)), count

    def likely(self, keys: list[Key]) -> list[Key]:
        return keys

    def chain(self, key: Key) -> Iterator[int]:
        words, wanted = self._words, 0
        if not words or not words[0]:
            return
        for byte in key[0]:
            wanted = ((wanted << 4) + byte) & 0xFFFFFFFF
            wanted = (wanted ^ (wanted & 0xF0000000) >> 24) & 0x0FFFFFFF
        index = words[2 + wanted % words[0]]
        for _ in range(words[1]):  # A damaged chain can be a circle.
            if not index:
                return
            yield index
            index = words[2 + words[0] + index]
