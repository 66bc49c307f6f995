"""This module packs vectors over F_p into 64-bit words as sseq does, to be stored and sent.

Entry i is the `entry_bits` from bit (i mod e)·entry_bits of word ⌊i/e⌋, where e entries fit a word.
"""

from collections.abc import Iterator

import numpy as np

from extforge.arrays import Bytes, Ints, Words

_SLICE_BYTES = 1 << 21


def row_slices(count: int, row_bytes: int) -> Iterator[slice]:
    """Yield a few rows at a time, for work that takes this many bytes for each."""
    step = max(1, _SLICE_BYTES // max(1, row_bytes))
    return (slice(first, min(count, first + step)) for first in range(0, count, step))


def entry_bits(prime: int) -> int:
    """Return the number of bits that an entry takes."""
    return 1 if prime == 2 else (prime * (prime - 1)).bit_length()


def packed_words(prime: int, length: int) -> int:
    """Return the number of words that a vector takes."""
    return -(-length // (64 // entry_bits(prime)))


def _shifts(prime: int) -> Words:
    return np.arange(64 // entry_bits(prime), dtype=np.uint64) * np.uint64(entry_bits(prime))


def pack(prime: int, entries: Bytes) -> Words:
    """Return packed vectors, from a byte for each entry."""
    count, length = entries.shape
    words, shifts = packed_words(prime, length), _shifts(prime)
    if prime == 2:
        octets = np.zeros((count, 8 * words), np.uint8)
        octets[:, : (length + 7) // 8] = np.packbits(entries, axis=1, bitorder="little")
        return octets.view(np.uint64)
    padded = np.zeros((count, words * len(shifts)), np.uint8)
    padded[:, :length] = entries
    fields, packed = padded.reshape(count, words, len(shifts)), np.empty((count, words), np.uint64)
    for rows in row_slices(count, 8 * padded.shape[1]):
        packed[rows] = fields[rows] @ (np.uint64(1) << shifts)
    return packed


def nonzero_entries(prime: int, vectors: Words) -> tuple[Ints, Ints, Bytes]:
    """Return the row, column and value of each nonzero entry, in order.

    Zero words are not unpacked.
    """
    rows, words = np.nonzero(vectors)
    per_word = len(_shifts(prime))
    entries = unpack(prime, vectors[rows, words][:, np.newaxis], per_word)
    at, within = np.nonzero(entries)
    return rows[at], words[at] * per_word + within, entries[at, within]


def pack_entries(prime: int, vectors: Words, rows: Ints, columns: Ints, values: Bytes) -> None:
    """Set these entries, which are zero so far."""
    shifts = _shifts(prime)
    words, within = np.divmod(columns, len(shifts))
    np.bitwise_or.at(vectors, (rows, words), values.astype(np.uint64) << shifts[within])


def unpack(prime: int, vectors: Words, length: int) -> Bytes:
    """Return the first entries of packed vectors, a byte each."""
    if prime == 2:
        octets = np.ascontiguousarray(vectors).view(np.uint8)
        return np.unpackbits(octets, axis=1, count=length, bitorder="little")
    shifts, mask = _shifts(prime), np.uint64((1 << entry_bits(prime)) - 1)
    width = vectors.shape[1] * len(shifts)
    entries = np.empty((len(vectors), min(length, width)), np.uint8)
    for rows in row_slices(len(vectors), 8 * width):
        fields = vectors[rows, :, np.newaxis] >> shifts & mask
        entries[rows] = fields.reshape(len(fields), width)[:, :length]
    return entries
