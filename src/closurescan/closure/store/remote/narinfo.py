"""A cache's description of a store path, and whether to believe it."""

import base64
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from closurescan.errors import FormatError
from closurescan.model.paths import NarSource, PathInfo, StorePath, nix32, sha256_hex


@dataclass(frozen=True)
class NarInfo:
    """What a binary cache says of one store path."""

    info: PathInfo
    signatures: tuple[str, ...]
    content_address: str | None

    @property
    def fingerprint(self) -> bytes:
        info = self.info
        digest = nix32(bytes.fromhex(info.nar_hash))
        return f"1;{info.path};sha256:{digest};{info.nar_size};{','.join(info.references)}".encode()

    def is_signed_by(self, trusted_keys: Iterable[str]) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        for name, _, key in (text.partition(":") for text in trusted_keys):
            for signer, _, signature in (text.partition(":") for text in self.signatures):
                try:
                    if signer == name:
                        public = Ed25519PublicKey.from_public_bytes(base64.b64decode(key))
                        public.verify(base64.b64decode(signature), self.fingerprint)
                        return True
                except (InvalidSignature, ValueError):
                    continue
        return False

    @property
    def is_named_by_its_content(self) -> bool:
        """Such a path needs no signature: its own name vouches for the archive's hash."""
        path = StorePath.containing(self.info.path)
        if path is None or not (self.content_address or "").startswith("fixed:r:sha256"):
            return False
        kind = ":".join(("source", *self.info.references))
        described = f"{kind}:sha256:{self.info.nar_hash}:{path.store_dir}:{path.name}"
        folded = bytearray(20)
        for place, byte in enumerate(hashlib.sha256(described.encode()).digest()):
            folded[place % 20] ^= byte
        return nix32(bytes(folded)) == path.digest


def fields_of(data: bytes) -> list[tuple[str, str]]:
    lines = (line.partition(":") for line in data.decode(errors="replace").splitlines())
    return [(key, value.strip()) for key, _, value in lines]


def parse_narinfo(data: bytes, cache: str) -> NarInfo:
    pairs = fields_of(data)
    fields = dict(pairs)
    for key in ("StorePath", "URL", "NarHash", "NarSize"):
        if not fields.get(key):
            raise FormatError(f"its narinfo has no {key}")
    if not re.fullmatch(r"[0-9]{1,18}", fields["NarSize"]):
        raise FormatError("its narinfo has a NarSize that is no number")
    path = _store_path(fields["StorePath"])
    store_dir = path.rpartition("/")[0]
    references = {
        _store_path(f"{store_dir}/{name}") for name in fields.get("References", "").split()
    }
    deriver = StorePath.containing(f"{store_dir}/{fields.get('Deriver')}")
    info = PathInfo(
        path=path,
        nar_hash=sha256_hex(fields["NarHash"]),
        nar_size=int(fields["NarSize"]),
        references=tuple(sorted(references)),
        deriver=str(deriver) if deriver else None,
        source=NarSource(cache, fields["URL"], fields.get("Compression") or "bzip2"),
    )
    return NarInfo(info, tuple(value for key, value in pairs if key == "Sig"), fields.get("CA"))


def _store_path(text: str) -> str:
    if str(StorePath.containing(text)) != text:
        raise FormatError("its narinfo names something that is not a store path")
    return text
