"""Export and import of whole runs."""
