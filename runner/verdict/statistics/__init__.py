"""Intervals, confidence sequences and metrics."""
