"""Structured output: schema validation, and the scoring of JSON by field."""
