"""The `thinkworth` command."""
