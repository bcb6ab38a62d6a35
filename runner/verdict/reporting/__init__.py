"""Text, tables and charts for verdicts."""
