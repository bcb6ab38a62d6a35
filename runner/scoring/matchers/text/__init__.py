"""The matcher for free text."""
