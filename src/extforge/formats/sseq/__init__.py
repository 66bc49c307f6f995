"""The saves of sseq: its directories of one file a bidegree, and the stores of its Zarr branch."""
