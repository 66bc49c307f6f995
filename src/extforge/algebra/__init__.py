"""The mod 2 Steenrod algebra: Milnor basis, sub-Hopf algebras and batched products."""
