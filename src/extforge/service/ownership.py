"""Which rank writes which file. Every rank computes the same answers, with no messages."""

import zlib

from extforge.store.keys import StreamKey
from extforge.store.morton import morton_code
from extforge.store.shards import Shard

METADATA_OWNER = 0
"""Writes the checkpoint, and the metadata of the root, the shard arrays and the groups above."""


def shard_owner(shard: Shard, ranks: int) -> int:
    """Going round the ranks in Morton order spreads a wavefront over them."""
    return (zlib.crc32(shard.array.encode()) + morton_code(shard.cell)) % ranks


def stream_owner(key: StreamKey, ranks: int) -> int:
    """Writes the metadata of a bidegree's streams. Their chunks belong to whoever made them."""
    return morton_code((abs(int(key.n)), int(key.s))) % ranks
