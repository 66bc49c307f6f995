"""This package has vectors and elimination over F_p."""
