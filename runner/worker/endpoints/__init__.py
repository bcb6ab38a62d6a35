"""Server endpoints and the client that retries their requests."""
