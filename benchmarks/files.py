"""The commands that move usage between files and the archive, at three sizes."""

import subprocess
import sys
from collections.abc import Iterator

from harness import HERE, Bench, heading, require, row, seconds_text
from inputs import YEAR
from tools import command

_DATES = ["--begin", YEAR.first, "--end", YEAR.last]
_ACCOUNT = ["--provider", "p", "--account", "demo"]
_CONFIG = "[providers.p]\n[providers.p.accounts.demo]\n"


def measure(bench: Bench, titles: int) -> Iterator[tuple[str, tuple[float, float]]]:
    reply = bench.reply("JR1", titles)
    exported = set()
    for ending in ("json", "tsv", "xlsx"):
        saved, config = reply.with_suffix(f".{ending}"), ["--config", bench.configure(_CONFIG)]
        if not saved.exists():
            subprocess.run([sys.executable, HERE / "sheet_inputs.py", reply, saved], check=True)
        yield f"`import`, {ending.upper()}", command("import", saved, *config, *_ACCOUNT)
        cost = command("export", *config, *_DATES, "-o", bench.folder / "out.tsv")
        exported.add(hash((bench.folder / "out.tsv").read_bytes().partition(b"Date run")[2]))
    require(len(exported) == 1, "The three imports disagree.")
    yield "`export`, TSV", cost
    yield "`export`, XLSX", command("export", *config, *_DATES, "-o", bench.folder / "out.xlsx")


def run(bench: Bench) -> None:
    sizes = list(map(bench.scaled, (200, 10_000, 100_000)))
    heading("Files", "Work", *(f"{titles:,} titles" for titles in sizes), "Last against middle")
    results = [dict(measure(bench, titles)) for titles in sizes]
    for name in results[0]:
        cells = (f"{seconds_text(seconds)}, {peak:.0f} MB" for seconds, peak in (each[name] for each in results))
        row(name, *cells, f"{results[2][name][0] / results[1][name][0]:.1f}")
