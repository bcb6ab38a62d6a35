"""Checks and request fields that precede generation."""
