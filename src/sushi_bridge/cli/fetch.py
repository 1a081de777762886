from argparse import Namespace

from sushi_bridge.cli import output
from sushi_bridge.cli.fetching import fetch, request_of


def run(options: Namespace) -> int:
    form = output.format_of(options, ["xml", "tsv"], "table")
    return fetch(options.url, request_of(options), form, options.output, options.soap, options.timeout)
