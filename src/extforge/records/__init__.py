"""This package turns results to and from bytes, and reads a saved resolution."""
