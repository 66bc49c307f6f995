"""Print the digests of a few resolutions that between them take every path through the kernels."""

import sys

import extforge

WEDGE = {
    "p": 2,
    "type": "finite dimensional module",
    "gens": dict.fromkeys("abcdefghijk", 0),
    "actions": [],
}

print(extforge.resolve("S_2", max_t=80).digest())
print(extforge.resolve(WEDGE, stem=32, max_s=6).digest())
for name, stem in [("C3v1", 130), ("S_7", 300), ("RP_inf", 40), ("j", 40), ("y1_2", 50)]:
    print(extforge.resolve(name, stem=stem, max_s=7).digest())
print(extforge.resolve("C2[-1]", stem=24).massey("h3", "h0^4", "x_0_1_0", secondary=True))
print(extforge.resolve("C9", stem=50).products(all=True, in_range=True))
print(extforge.resolve("S_2", stem=30).products("c0", save_maps=True))
print(extforge.resolve("S_2", stem=30).ring(relations=True))
print(extforge.resolve("Ceta", motivic=True, max_t=44).products("c0", save_maps=True))
print(extforge.resolve("RP4", stem=20).d2())
print(extforge.resolve("Joker[-3]", stem=24, store=sys.argv[1], qi="full").digest())
print(extforge.verify(sys.argv[1], deep=True).problems)
