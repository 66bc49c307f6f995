"""This module says which rank owns, and so alone writes, each file. It needs no messages."""

import zlib

from extforge.store.keys import StreamKey
from extforge.store.morton import morton_code
from extforge.store.shards import Shard

METADATA_OWNER = 0
"""This rank writes the checkpoint, and all metadata but that of streams."""


def shard_owner(shard: Shard, ranks: int) -> int:
    """Return the rank that writes a shard. Morton order spreads a wavefront over the ranks."""
    return (zlib.crc32(shard.array.encode()) + morton_code(shard.cell)) % ranks


def stream_owner(key: StreamKey, ranks: int) -> int:
    """Return the rank that writes a stream's metadata. Its chunks belong to whoever made them."""
    return morton_code((abs(int(key.n)), int(key.s))) % ranks
