"""This package has the pure steps that find the generators of one bidegree."""
