"""Another program that saves through the writer service. There is no algebra in it.

    mpiexec -n 4 python jobs/service_example.py example.zarr

Run it again, or kill it and run it again: it skips what is already saved.
"""

import sys

import numpy as np

from extforge.service import BidegreeKey, BidegreeKind, Group, StreamKey, StreamKind, open_service

with open_service(sys.argv[1], attributes={"complex_name": "example"}) as service:
    # Records: any rank may put any key, and each goes to the rank that owns its shard.
    written = 0
    for n in range(service.rank, 100, service.size):
        key = BidegreeKey(BidegreeKind.CHAIN_MAP, n, s=2, group=Group.product("h0"))
        if service.get(key) is None:
            service.put(key, f"the value in stem {n}".encode())
            written += 1

    # A stream: appended to in bounded memory, and finished by the next checkpoint.
    stream = StreamKey(StreamKind.RES_QI, n=service.rank, s=1)
    if service.stream(stream) is None:
        with service.write_rows(stream, source_dim=128, pivots=range(1000)) as writer:
            for row in range(1000):
                writer.append(np.array([row, service.rank], np.uint64))

    service.checkpoint()
    rows = sum(len(block) for block in service.stream(stream).rows())
    print(f"rank {service.rank} wrote {written} records, and its stream has {rows} rows")
