"""Sandboxed and server-side rendering."""
