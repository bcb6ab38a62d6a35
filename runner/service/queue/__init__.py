"""Run submission, the queue and early stopping."""
