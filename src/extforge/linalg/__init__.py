"""Vectors and elimination over F_p."""
