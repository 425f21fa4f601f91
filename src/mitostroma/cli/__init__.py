"""The command line: parse, call, print."""

from mitostroma.cli.app import main

__all__ = ["main"]
