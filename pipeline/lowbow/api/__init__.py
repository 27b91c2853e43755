"""All that the command line can do, for Python."""
