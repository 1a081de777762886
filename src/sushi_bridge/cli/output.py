"""Where commands put their results."""

import sys
from collections.abc import Iterable
from pathlib import Path

from sushi_bridge.cli import Unusable


def write(chunks: Iterable[bytes], path: Path | None) -> None:
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    # A file is replaced whole or not at all. A device or a pipe cannot be replaced.
    in_place = path.exists() and not path.is_file()
    target = path if in_place else path.resolve()
    draft = target if in_place else target.with_name(f"{target.name}.part")
    try:
        with draft.open("wb", buffering=2**18) as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            file.writelines(chunks)
        if not in_place:
            draft.replace(target)
    except OSError as error:
        raise Unusable(f"{path}: {error.strerror}") from None
    finally:
        if not in_place and draft.is_file():
            draft.unlink()


def write_failure(chunks: Iterable[bytes], path: Path | None) -> None:
    """A response without a report never replaces a file, which may hold last month's."""
    if path and path.is_file() and path.stat().st_size:
        print(f"{path} is left as it was.", file=sys.stderr)
    else:
        write(chunks, path)


def printable(text: str) -> str:
    """Other people's text must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def tell(severity: str, number: object, message: str, data: str) -> None:
    print(printable(f"{severity} {number}: {message}. {data}"), file=sys.stderr)
