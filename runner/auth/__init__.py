"""Roles, sign-in and the allowlist."""
