"""Run settings, plans and records, shared by the service and the worker."""
