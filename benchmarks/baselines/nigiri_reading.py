"""A baseline: celus-nigiri reads a Release 5.1 TR from a file, and nothing more. Prints the seconds and the sum."""

import sys
import time
from pathlib import Path

from celus_nigiri.counter51 import Counter51TRReport

start = time.perf_counter()
with Path(sys.argv[1]).open("rb") as file:
    report = Counter51TRReport()
    total = sum(record.value for record in report.read_report(*report.fd_to_dicts(file)))
print(time.perf_counter() - start, total)
