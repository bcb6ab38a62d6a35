"""Jobs, answer records and the answer cache."""
