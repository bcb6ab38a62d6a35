"""Assignment of jobs to server slots."""
