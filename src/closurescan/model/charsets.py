"""Bytes to text, for the files that people save and paste."""

# Latin-1 reads any bytes, so there is always an answer.
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"),
    *("cp1252", "latin_1"),
]


def encoding_of(sample: bytes) -> str:
    from charset_normalizer import from_bytes  # Most runs read no such file.

    # Terminal codes look like noise to it, and would make a short log pass for UTF-16.
    readings = from_bytes(
        sample.replace(b"\x1b", b" "),
        cp_isolation=_ENCODINGS,
        threshold=100,
        preemptive_behaviour=False,
    )
    # Box-drawing characters look like noise to it too, though nothing is valid UTF-8 by chance.
    is_utf_8 = b"\0" not in sample and any("utf_8" in r.could_be_from_charset for r in readings)
    return "utf_8" if is_utf_8 else readings[0].encoding


def text_of(data: bytes) -> str:
    return data.decode(encoding_of(data)).removeprefix("\ufeff")
