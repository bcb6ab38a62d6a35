"""Statistical analysis of scored answers: verdicts, recommendations and reports."""
