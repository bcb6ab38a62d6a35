"""Report and table exports."""
