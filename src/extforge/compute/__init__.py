"""This package has what one rank does with a task."""
