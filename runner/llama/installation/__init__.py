"""Finding, installing and building llama-server."""
