"""This module has packed vectors over F_2: entry i is bit i % 64 of word i // 64."""

import numpy as np

from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.simd import VECTOR_WORDS, load, store, trailing_zeros

ONE = np.uint64(1)


@helper
def padded_words(bits: int) -> int:
    """Count the words in a row of this many bits, rounded up to whole vectors."""
    return -(-bits // (64 * VECTOR_WORDS)) * VECTOR_WORDS


@helper
def bit(row: Words, at: int) -> np.uint64:
    """Return one entry of a row."""
    return np.uint64(row[np.uint64(at >> 6)] >> np.uint64(at & 63)) & ONE


@helper
def add_bit(row: Words, at: int, value: np.uint64) -> None:
    """Add 0 or 1 to one entry of a row."""
    row[np.uint64(at >> 6)] ^= value << np.uint64(at & 63)


@helper
def add_field(row: Words, at: int, value: np.uint64) -> None:
    """Add up to 64 entries from position `at` on. The row needs a word after that position's."""
    row[np.uint64(at >> 6)] ^= value << np.uint64(at & 63)
    row[np.uint64((at >> 6) + 1)] ^= value >> ONE >> np.uint64(63 - (at & 63))


@helper
def low_bits(count: int) -> np.uint64:
    """Return a word whose lowest `count` bits are set, for any integer `count`."""
    if count >= 64:
        return ~np.uint64(0)
    return (ONE << np.uint64(max(count, 0))) - ONE


@helper
def add_row(target: Words, source: Words) -> None:
    """Add two rows of whole vectors."""
    for at in range(0, len(source), VECTOR_WORDS):
        store(target, at, load(target, at) ^ load(source, at))


@kernel
def add_rows(choices: Words, rows: Words, totals: Words) -> None:
    """Add rows[i] to totals[j] wherever entry j of choices[i] is 1."""
    for i in range(len(rows)):
        for word in range(choices.shape[1]):
            chosen = choices[i, word]
            while chosen:
                add_row(totals[64 * word + trailing_zeros(chosen)], rows[i])
                chosen &= chosen - ONE


@helper
def _transpose_block(block: Words) -> None:
    """Transpose 64 × 64 bits by swapping ever smaller off-diagonal squares."""
    mask = np.uint64(0xFFFFFFFF)
    for level in range(6):
        half = 32 >> level
        for first in range(0, 64, 2 * half):
            for upper in range(first, first + half):
                above, below = np.uint64(upper), np.uint64(upper + half)
                swapped = ((block[above] >> np.uint64(half)) ^ block[below]) & mask
                block[above] ^= swapped << np.uint64(half)
                block[below] ^= swapped
        mask ^= mask << np.uint64(half >> 1)


@helper
def transpose_rows(rows: Words, columns: Words) -> None:
    """Write each column of at most 64 rows as a word."""
    columns[:] = 0
    for word in range(rows.shape[1]):
        block = columns[64 * word : 64 * word + 64]
        for i in range(len(rows)):
            block[i] = rows[i, word]
        _transpose_block(block)


@kernel
def transpose_into(columns: Words, row_of_bit: Ints, rows: Words) -> None:
    """Set entry c of the zeroed row `row_of_bit[i]` to entry i of `columns[c]`."""
    block = np.empty(64, np.uint64)
    for first in range(0, len(columns), 64):
        height = min(64, len(columns) - first)
        for word in range((len(row_of_bit) + 63) >> 6):
            seen = np.uint64(0)
            for i in range(64):
                block[i] = columns[first + i, word] if i < height else np.uint64(0)
                seen |= block[i]
            if seen:
                _transpose_block(block)
                for i in range(min(64, len(row_of_bit) - 64 * word)):
                    rows[row_of_bit[64 * word + i], first >> 6] = block[i]
