"""The fast ELF reader against pyelftools."""

import os
import shutil
import struct
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from closurescan.closure.elf.facts import ElfFacts, from_row, read_facts, to_row
from closurescan.closure.elf.image import BytesSource, FileSource, Image
from closurescan.closure.elf.symbols import SymbolTable
from tests.support.compile import defining, library, using
from tests.support.loader_harness import drop_section_headers

SYSTEM = Path("/usr/lib/x86_64-linux-gnu")
REAL_FILES = [
    SYSTEM / "libstdc++.so.6",
    SYSTEM / "libc.so.6",
    SYSTEM / "libz.so.1",
    Path(sys.executable),
]


def source_of(path):
    return BytesSource(Path(path).read_bytes())


def assert_matches_pyelftools(path):
    facts, table = read_facts(source_of(path)), SymbolTable.read(Image(source_of(path)))
    assert from_row(to_row(facts)) == facts
    table = SymbolTable.from_bytes(table.to_bytes())
    with open(path, "rb") as file:
        elf = ELFFile(file)
        tags = list(elf.get_section_by_name(".dynamic").iter_tags())
        assert facts.needed == [tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"]
        assert facts.soname == next((t.soname for t in tags if t["d_tag"] == "DT_SONAME"), None)
        needs, definitions = map(elf.get_section_by_name, (".gnu.version_r", ".gnu.version_d"))
        assert facts.version_needs == {
            need.name: [version.name for version in versions]
            for need, versions in (needs.iter_versions() if needs else ())
        }
        defined = definitions.iter_versions() if definitions else ()
        names = {entry["vd_ndx"]: next(names).name for entry, names in defined}
        assert facts.versions == set(names.values())
        numbers = elf.get_section_by_name(".gnu.version")
        undefined = set()
        for index, symbol in enumerate(elf.get_section_by_name(".dynsym").iter_symbols()):
            binding, number = (
                symbol["st_info"]["bind"],
                numbers and numbers.get_symbol(index)["ndx"],
            )
            if symbol["st_shndx"] == "SHN_UNDEF":
                undefined |= {symbol.name} if binding == "STB_GLOBAL" else set()
            elif binding != "STB_LOCAL" and (
                not isinstance(number, int) or number & 0x7FFF in names
            ):
                version = names[number & 0x7FFF] if isinstance(number, int) else None
                assert table.defines(symbol.name, version), symbol.name
    assert {reference.name for reference in table.references if not reference.copied} <= undefined
    assert not table.defines("no_such_symbol")
    return facts, table


@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.name)
def test_real_files(path):
    facts, table = assert_matches_pyelftools(path)
    assert facts.needed
    assert table.references


@pytest.mark.parametrize("bits", ["-m32", "-m64"])
@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_each_class_and_hash_style(tmp_path, bits, style):
    flags = (bits, "-nostdlib", f"-Wl,--hash-style={style}")
    base = library(tmp_path / "libbase.so", defining("f"), *flags, versions="V_1 { f; };")
    file = library(tmp_path / "libtop.so", using("f"), *flags, base, "-Wl,-rpath,/a:$ORIGIN")
    assert assert_matches_pyelftools(base)[0].versions == {"libbase.so", "V_1"}
    facts, table = assert_matches_pyelftools(file)
    assert (facts.abi.bits, facts.runpath) == (int(bits[2:]), "/a:$ORIGIN")
    assert [r[:3] for r in table.references] == [("f", "V_1", "libbase.so")]


@pytest.mark.parametrize("name", ["x", "größe_名", "long_" * 128, "longer_" * 1000], ids=len)
def test_a_name_is_hashed_as_the_linker_hashes_it(tmp_path, name):
    file = library(tmp_path / "libx.so", defining(name), "-Wl,--hash-style=gnu")
    table = SymbolTable.read(Image(source_of(file)))
    assert table.defines(name)
    assert not table.defines(name[:-1])


@pytest.mark.parametrize("bits", [32, 64])
def test_big_endian(bits):
    word, strings = "Q" if bits == 64 else "I", b"\0libx.so\0V_2\0"
    header = b"\x7fELF" + bytes([bits // 32, 2, 1]).ljust(12, b"\0")
    header += struct.pack(
        f">HHI3{word}I6H", 3, 20, 1, 0, 64, 0, 0, 64, bits * 3 // 4 + 8, 2, 0, 0, 0
    )

    def segment(kind, offset, size):
        place = (offset, offset, 0, size, size)
        return (
            struct.pack(">II6Q", kind, 4, *place, 8)
            if bits == 64
            else struct.pack(">8I", kind, *place, 4, 8)
        )

    dynamic = struct.pack(f">8{word}", 1, 1, 5, 400, 0x6FFFFFFE, 440, 0, 0)
    needs = struct.pack(">HHIII", 1, 1, 1, 16, 0) + struct.pack(">IHHII", 0, 0, 2, 9, 0)
    image = (header.ljust(64, b"\0") + segment(1, 0, 472) + segment(2, 256, len(dynamic))).ljust(
        256, b"\0"
    )
    image = ((image + dynamic).ljust(400, b"\0") + strings).ljust(440, b"\0") + needs
    facts = read_facts(BytesSource(image))
    assert (facts.abi, facts.version_needs) == ((bits, False, 20), {"libx.so": ["V_2"]})


def test_section_headers_are_not_needed(tmp_path):
    copy = Path(shutil.copy(REAL_FILES[0], tmp_path))
    drop_section_headers(copy)
    assert read_facts(source_of(copy)) == read_facts(source_of(REAL_FILES[0]))


def test_a_file_over_4_gib_is_not_read_whole(tmp_path):
    file = library(tmp_path / "libbig.so", using("puts"))
    expected, data, far = read_facts(source_of(file)), bytearray(file.read_bytes()), 5 << 30
    table, count = struct.unpack_from("<32xQ16xH", data)
    for at in range(table + 8, table + 56 * count, 56):  # Every segment moves 5 GiB on.
        struct.pack_into("<Q", data, at, struct.unpack_from("<Q", data, at)[0] + far)
    with file.open("wb") as out:
        out.write(data)
        out.seek(far)
        out.write(data)
    read = []

    class Counting(FileSource):
        def read_up_to(self, offset, size):
            read.append(size)
            return super().read_up_to(offset, size)

    with file.open("rb") as opened:
        assert read_facts(Counting(opened.fileno(), os.path.getsize(file))) == expected
    file.unlink()
    assert sum(read) < 10_000


def test_no_cut_gives_other_facts(tmp_path):
    data = library(tmp_path / "libx.so", using("puts")).read_bytes()
    whole = read_facts(BytesSource(data))
    for length in range(4, len(data), 37):
        cut = read_facts(BytesSource(data[:length]))
        assert cut == whole if isinstance(cut, ElfFacts) else cut.damaged
