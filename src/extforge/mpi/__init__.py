"""This package starts MPI, and has collectives that share their errors."""
