"""This package defines chain maps, homotopies and secondary lifts, as recursions."""
