"""One matcher for each answer type."""
