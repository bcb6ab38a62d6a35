"""One module per schema migration."""
