"""Plan, schedule and execute a run."""
