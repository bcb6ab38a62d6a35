"""Compare mathematical expressions. Only the sandbox process imports SymPy and math-verify."""
