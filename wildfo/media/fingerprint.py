"""A file's identity, cheap enough to take for every image of a card."""

from hashlib import sha256

HEAD_BYTES = 65536
"""How much of a file's start is hashed. With the size, that tells apart frames whose headers are the same."""


def fingerprint(head: bytes, size: int) -> str:
    """From a file's size and at least its first `HEAD_BYTES`."""
    return f"{size:x}-{sha256(head[:HEAD_BYTES]).hexdigest()[:24]}"
