"""Run lifecycle, estimates and decisions."""
