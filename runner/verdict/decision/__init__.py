"""Pairwise decisions."""
