"""This package is linear algebra over F_p for an odd p below 256, with a byte for each entry."""
