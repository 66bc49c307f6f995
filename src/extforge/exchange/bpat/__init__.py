"""This package reads and writes BPAT tensor files."""
