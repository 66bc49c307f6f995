"""This package reads and writes HDF5 files by the USQCD conventions."""
