"""Readers for logs of chat requests."""
