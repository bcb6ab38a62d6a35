"""Sizing and starting llama-server processes."""
