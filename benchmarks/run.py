"""Runs the benchmarks and prints their tables. All of them take about 20 minutes and 12 GB of memory."""

import argparse
import tempfile
from pathlib import Path

import console
import consortium
import large
import load
import tools
from harness import Bench

# The tools come first: a child's peak memory starts from this process's.
PARTS = {
    "tools": tools.run,
    "large": large.run,
    "growth": large.run_growth,
    "load": load.run,
    "console": console.run,
    "consortium": consortium.run,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--scale", type=float, default=1, help="of every size, such as 0.1 for a quick look")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
if unknown := set(options.parts) - PARTS.keys():
    parser.error(f"{min(unknown)}: expected one of {', '.join(PARTS)}")
with tempfile.TemporaryDirectory() as folder:
    for name, run in PARTS.items():
        if name in options.parts or not options.parts:
            run(Bench(Path(folder), options.seed, options.scale, options.rounds))
