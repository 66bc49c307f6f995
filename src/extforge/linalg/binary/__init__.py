"""F_2, with a bit for each entry."""
