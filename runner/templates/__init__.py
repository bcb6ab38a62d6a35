"""Render, check and compare chat templates."""
