"""Tasks, their placement on ranks, resuming and signals."""
