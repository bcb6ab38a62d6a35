"""Selection of a configuration, a budget and a category policy."""
