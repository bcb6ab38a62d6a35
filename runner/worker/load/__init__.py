"""Measuring latency under concurrent users."""
