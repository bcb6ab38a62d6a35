"""Grading by a model: its requests, and the parsing of its verdicts."""
