"""Vectors over F_p as sseq packs them into 64-bit words, which is how they are stored and sent.

Entry i is the `entry_bits` from bit (i mod e)·entry_bits of word ⌊i/e⌋, where e entries fit a word.
"""

import numpy as np

from extforge.arrays import Bytes, Words


def entry_bits(prime: int) -> int:
    return 1 if prime == 2 else (prime * (prime - 1)).bit_length()


def packed_words(prime: int, length: int) -> int:
    return -(-length // (64 // entry_bits(prime)))


def _shifts(prime: int) -> Words:
    return np.arange(64 // entry_bits(prime), dtype=np.uint64) * np.uint64(entry_bits(prime))


def pack(prime: int, entries: Bytes) -> Words:
    count, length = entries.shape
    words, shifts = packed_words(prime, length), _shifts(prime)
    padded = np.zeros((count, words * len(shifts)), np.uint8)
    padded[:, :length] = entries
    if prime == 2:
        return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)
    packed: Words = padded.reshape(count, words, len(shifts)) @ (np.uint64(1) << shifts)
    return packed


def unpack(prime: int, vectors: Words, length: int) -> Bytes:
    if prime == 2:
        octets = np.ascontiguousarray(vectors).view(np.uint8)
        return np.unpackbits(octets, axis=1, count=length, bitorder="little")
    shifts = _shifts(prime)
    fields = vectors[:, :, np.newaxis] >> shifts & np.uint64((1 << entry_bits(prime)) - 1)
    return fields.reshape(len(vectors), vectors.shape[1] * len(shifts))[:, :length].astype(
        np.uint8, order="C"
    )
