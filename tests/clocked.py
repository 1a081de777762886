"""Runs a sushi-bridge command whose clock is shifted by the seconds in a file: clocked.py FILE ARGUMENTS..."""

import sys
import time
from pathlib import Path

real_time, offset = time.time, Path(sys.argv[1])
time.time = lambda: real_time() + float(offset.read_text())

from sushi_bridge.cli import main  # noqa: E402

sys.exit(main(sys.argv[2:]))
