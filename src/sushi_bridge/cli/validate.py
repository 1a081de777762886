from argparse import Namespace
from typing import IO, cast

from tqdm import tqdm

from sushi_bridge.check.files import validate_file
from sushi_bridge.cli import Unusable
from sushi_bridge.cli.outcomes import show


def run(options: Namespace) -> int:
    path = options.file
    try:
        with (
            path.open("rb") as file,
            tqdm.wrapattr(file, "read", path.stat().st_size, disable=None, leave=False, delay=1) as watched,
        ):
            outcome = validate_file(cast(IO[bytes], watched), str(path))
    except OSError as error:
        raise Unusable(f"{path}: {error.strerror or 'expected a file, not a pipe'}") from None
    return show(outcome, options)
