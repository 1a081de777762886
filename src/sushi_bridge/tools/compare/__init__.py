"""Comparing two COUNTER reports of any release and format.

`inputs` reads each file, and `subject` decides what is compared. `sides` or `ledger` turns each input into a `Side`.
`matching` pairs their items, `differences` subtracts their counts, and `comparison` puts the result into words.
"""

from sushi_bridge.tools.compare.comparison import Comparison, compare
from sushi_bridge.tools.compare.details import explain, page, search
from sushi_bridge.tools.compare.inputs import Choices, Incomparable, Input, Setting, read_input

__all__ = [
    "Choices",
    "Comparison",
    "Incomparable",
    "Input",
    "Setting",
    "compare",
    "explain",
    "page",
    "read_input",
    "search",
]
