"""This package finds the pages of the Adams spectral sequence, from what is known of it."""
