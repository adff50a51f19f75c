"""Writes NARs and cache entries by hand, for what Nix itself would never write."""

import hashlib

import zstandard

from closurescan.model.paths import nix32


def tokens(*words):
    encoded = (word if isinstance(word, bytes) else word.encode() for word in words)
    return b"".join(len(w).to_bytes(8, "little") + w + bytes(-len(w) % 8) for w in encoded)


def node(tree):
    if isinstance(tree, bytes):
        return tokens("(", "type", "regular", "contents", tree, ")")
    if isinstance(tree, str):
        return tokens("(", "type", "symlink", "target", tree, ")")
    entries = (
        tokens("entry", "(", "name", n, "node") + node(t) + tokens(")") for n, t in tree.items()
    )
    return tokens("(", "type", "directory") + b"".join(entries) + tokens(")")


def nar(tree):
    return tokens("nix-archive-1") + node(tree)


def publish(folder, chunks, **fields):
    """An unsigned cache with one path, whose archive is `chunks`. Returns the path."""
    path, digest, size = f"/nix/store/{'1' * 32}-made-up", hashlib.sha256(), 0
    folder.mkdir(exist_ok=True)
    with zstandard.open(folder / "it.nar", "wb") as file:
        for chunk in chunks:
            digest.update(chunk)
            size += len(chunk)
            file.write(chunk)
    known = {"StorePath": path, "URL": "it.nar", "Compression": "zstd", "NarSize": size}
    known |= {"NarHash": f"sha256:{nix32(digest.digest())}", **fields}
    (folder / f"{'1' * 32}.narinfo").write_text("".join(f"{k}: {v}\n" for k, v in known.items()))
    (folder / "nix-cache-info").write_text("StoreDir: /nix/store\n")
    return path
