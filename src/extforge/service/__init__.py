"""Ownership, routing, epochs and barriers over MPI."""
