"""The arguments of every command, apart from their code so that `--help` loads none of it."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

NewCommand = Callable[[str, str], ArgumentParser]
"""Adds a command, given its name and summary."""


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError("expected a number from 0 to 65535")
    return int(text)
