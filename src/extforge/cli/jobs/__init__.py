"""This package reads, checks, runs and submits job files."""
