import os
from importlib.resources import files
from pathlib import Path

import click

from sushi_bridge.cli import Unusable, options


@click.command()
@click.option("--config", "path", type=options.FILE, default="gateway.toml", show_default=True, metavar="FILE")
def run(path: Path) -> int:
    example = files("sushi_bridge").joinpath("config/example.toml").read_bytes()
    try:
        # The file is private, since it will hold keys.
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(example)
    except OSError as error:
        raise Unusable(f"{path}: {error.strerror}") from None
    print(
        f"Wrote {path}. Put your provider's name and URL in it, then run:\n"
        f"  sushi-bridge config check --config {path} --connect\n"
        f"  sushi-bridge serve --config {path}"
    )
    return 0
