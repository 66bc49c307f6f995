"""This package keeps bytes under typed keys in a Zarr v3 store, and writes files atomically."""
