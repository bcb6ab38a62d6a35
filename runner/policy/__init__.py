"""Routing policies: choosing a thinking mode per request."""
