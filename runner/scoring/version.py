"""The scorer's version. This module has no imports, so that any layer can import it cheaply."""

# Each run stores SCORER_VERSION. Increment it whenever a scorer change can alter the outcome of a reply.
SCORER_VERSION: int = 3
