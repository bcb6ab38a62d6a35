"""The question model, prompt construction and the built-in suite."""
