"""Checks that produce findings."""
