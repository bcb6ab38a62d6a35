"""Parsers for the values of single fields."""
