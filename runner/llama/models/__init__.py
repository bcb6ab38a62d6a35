"""Resolving, downloading and converting models."""
