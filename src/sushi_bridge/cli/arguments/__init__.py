"""The arguments of every command, apart from their code so that `--help` loads none of it."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

NewCommand = Callable[[str, str], ArgumentParser]
"""Adds a command, given its name and summary."""


def whole_number(least: int, most: float, expected: str = "") -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ArgumentTypeError(f"expected {expected or f'a number from {least} to {most}'}")
        return int(text)

    return number


port = whole_number(0, 65535)
