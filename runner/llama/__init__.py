"""llama-server installation, model downloads, process management and HTTP clients."""
