"""This package reads and writes sseq's saves."""
