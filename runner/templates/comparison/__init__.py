"""Differential checks against a reference template."""
