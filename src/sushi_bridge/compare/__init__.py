"""Comparing a legacy report with a COUNTER JSON report. Only `provider` and the templates' loader do I/O."""

from sushi_bridge.compare.comparison import Comparison, compare
from sushi_bridge.compare.details import explain, page, search
from sushi_bridge.compare.subject import Choices, Incomparable

__all__ = ["Choices", "Comparison", "Incomparable", "compare", "explain", "page", "search"]
