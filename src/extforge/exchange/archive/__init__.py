"""This package reads and writes the HDF5 archive of a store."""
