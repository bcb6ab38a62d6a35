"""Latency calibration and duration estimates."""
