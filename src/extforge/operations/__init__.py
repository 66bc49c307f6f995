"""This package has the collective verbs: resolve, compute maps, plan, verify and repair."""
