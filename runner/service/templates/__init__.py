"""Saved templates and the template lab's operations."""
