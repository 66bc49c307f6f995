"""This package has the commands. Each file declares the options of its own."""
