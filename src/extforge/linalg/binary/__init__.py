"""This package is linear algebra over F_2, with a bit for each entry."""
