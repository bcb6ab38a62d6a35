"""The Python API, which the root package exports lazily."""
