"""Reports and run comparisons."""
