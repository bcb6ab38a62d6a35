"""Evaluation backend, independent of the dashboard."""
