"""Parsers for numbers, units, dates and words."""
