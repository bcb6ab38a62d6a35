"""Conversion of dataset layouts to tables."""
