"""Inference of a template's behaviour from its output."""
