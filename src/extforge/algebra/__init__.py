"""This package has the Milnor basis, sub-Hopf algebras and batched products."""
