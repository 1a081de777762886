"""A `time.time` that tests can shift by the seconds in a file. Import it before sushi_bridge, which keeps the function.

As a program, it runs a sushi-bridge command on that clock: clocked.py FILE ARGUMENTS...
"""

import sys
import time
from pathlib import Path

real_time = time.time
offset_file = None


def shifted_time():
    file = offset_file
    return real_time() + (float(file.read_text()) if file else 0)


time.time = shifted_time

if __name__ == "__main__":
    from sushi_bridge.cli import main

    offset_file = Path(sys.argv[1])
    sys.exit(main(sys.argv[2:]))
