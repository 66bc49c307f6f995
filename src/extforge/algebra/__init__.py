"""The Steenrod algebra: Milnor basis, sub-Hopf algebras and batched products."""
