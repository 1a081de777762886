import os
from argparse import Namespace
from importlib.resources import files

from sushi_bridge.cli import Unusable


def run(options: Namespace) -> int:
    example = files("sushi_bridge").joinpath("config/example.toml").read_bytes()
    try:
        # Private, since it will hold keys.
        with open(options.config, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(example)
    except OSError as error:
        raise Unusable(f"{options.config}: {error.strerror}") from None
    print(
        f"Wrote {options.config}. Put your provider's name and URL in it, then run:\n"
        f"  sushi-bridge config check --config {options.config} --connect\n"
        f"  sushi-bridge serve --config {options.config}"
    )
    return 0
