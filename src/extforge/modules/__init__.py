"""Module descriptions: parsing, checking and actions."""
