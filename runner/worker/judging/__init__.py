"""Grading answers with a judge model."""
