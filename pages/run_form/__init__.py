"""The New run page's form."""
