"""The command line: parse arguments, call `api`, print."""

from lowbow.cli.commands import main

__all__ = ["main"]
