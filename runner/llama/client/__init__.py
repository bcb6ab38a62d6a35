"""HTTP clients for inference servers."""
