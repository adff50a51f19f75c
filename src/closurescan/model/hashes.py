"""Nix's spellings of a hash."""

import base64

from closurescan.errors import FormatError
from closurescan.model.paths import NIX32_DIGITS


def sha256_hex(text: str) -> str:
    """A SHA-256 in any of Nix's spellings."""
    digits = text[7:] if text.startswith(("sha256:", "sha256-")) else ""
    try:
        if len(digits) == 52:
            number = 0
            for digit in digits:
                number = number << 5 | NIX32_DIGITS.index(digit)
            return number.to_bytes(32, "little").hex()
        digest = bytes.fromhex(digits) if len(digits) == 64 else base64.b64decode(digits)
        if len(digest) == 32:
            return digest.hex()
    except (ValueError, OverflowError):
        pass
    raise FormatError(f"'{text[:80]}' is not a SHA-256 hash")


def nix32(digest: bytes) -> str:
    number, length = int.from_bytes(digest, "little"), (len(digest) * 8 + 4) // 5
    return "".join(NIX32_DIGITS[number >> 5 * place & 31] for place in reversed(range(length)))
