"""This package makes charts, tables and timelines for people."""
