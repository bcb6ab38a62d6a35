"""Spreadsheet readers."""
