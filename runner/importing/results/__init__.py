"""Readers for other evaluation tools' results."""
