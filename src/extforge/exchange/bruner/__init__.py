"""This package reads and writes the hDiff files of Bruner's ext."""
