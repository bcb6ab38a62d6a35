"""Fitting a routing policy on a stored run."""
