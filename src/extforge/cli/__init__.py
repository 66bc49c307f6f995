"""This package is the `extforge` command: its arguments, job files, progress and messages."""
