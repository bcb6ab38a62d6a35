"""Question set operations."""
