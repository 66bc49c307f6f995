"""This package reads, checks and builds modules over the Steenrod algebra."""
