"""The operations shared by the command line, the HTTP API and the pages."""
