"""The two-tier Zarr v3 layout: bytes under typed keys."""
