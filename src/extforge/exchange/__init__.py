"""This package imports, exports and inspects the files of other programs."""
