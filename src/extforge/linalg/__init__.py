"""Packed vectors and elimination over F_2."""
