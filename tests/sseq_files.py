"""sseq's save files, written plainly from their layout."""

import struct
import zlib

import zstandard

from extforge.records.saved import SavedResolution
from extforge.store.snapshot import open_snapshot

MILNOR = 0x28000
MAGICS = {
    "differential": 0xD1FF0000,
    "nassau_differential": 0xD1FF0001,
    "res_qi": 0x0100D1FF,
    "chain_map": 0x10100000,
    "secondary_composite": 0x00020000,
    "secondary_homotopy": 0x00020002,
}


def sealed(content):
    return content + struct.pack("<I", zlib.adler32(content))


def write_file(folder, kind, s, t, body, *idx, algebra=MILNOR):
    path = folder / f"{kind}s" / "_".join(map(str, [s, t, *idx, kind]))
    path.parent.mkdir(parents=True, exist_ok=True)
    header = struct.pack("<IIii", MAGICS[kind], algebra, s, t + 65536 * sum(idx))
    path.write_bytes(sealed(header + body))
    return path


def zstd(data):
    """With no size in the frame, as from a pipe."""
    return zstandard.ZstdCompressor(write_content_size=False).compress(data)


def compress(path):
    packed = path.with_name(f"{path.name}.zst")
    packed.write_bytes(zstd(path.read_bytes()))
    path.unlink()
    return packed


def write_save(store, folder, nassau=False):
    """Of a store in the Milnor basis, with its d2."""
    saved = SavedResolution(snapshot := open_snapshot(store))
    algebra, origin = snapshot.attributes["algebra_magic"], saved.module.bottom * nassau
    for at in saved.listed():
        n, s = at.n, at.s
        length, vectors, _ = saved.generators(at)
        lengths = [length] if nassau else [length, 0] if s else [0, length]
        body = struct.pack(f"<{len(lengths) + 1}Q", len(vectors), *lengths) + vectors.tobytes()
        if s or not nassau:
            kind = "nassau_differential" if nassau else "differential"
            write_file(folder, kind, s, n + s - origin, body, algebra=algebra)
    for kind in ("secondary_composite", "secondary_homotopy"):
        for key in snapshot.keys(kind):
            idx = [key.idx] if kind == "secondary_composite" else []
            if idx or key.s > 2:
                write_file(folder, kind, key.s, key.n + key.s - origin, snapshot.get(key), *idx)
    return folder


def mutated(rng, data):
    """Different bytes: cut, flipped, overwritten with an extreme, or with some put in."""
    at, size = rng.randrange(len(data)), rng.choice([1, 4, 8])
    changed = rng.choice(
        [
            data[:at],
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + rng.choice([b"\0", b"\xff", b"\x7f"]) * size + data[at + size :],
            data[:at] + rng.randbytes(size) + data[at:],
            data[:at] + data[at + size :],
        ]
    )
    return changed if changed != data else mutated(rng, data)
