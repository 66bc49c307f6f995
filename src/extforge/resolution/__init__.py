"""The pure steps that find the generators of one bidegree."""
