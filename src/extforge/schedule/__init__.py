"""This package decides which task runs where and when, and what it should cost."""
