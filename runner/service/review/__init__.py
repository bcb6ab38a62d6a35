"""Overrides, accepted answers and the model judge."""
