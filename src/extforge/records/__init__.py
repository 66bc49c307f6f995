"""Results to and from bytes, and the read-only view of a saved resolution."""
