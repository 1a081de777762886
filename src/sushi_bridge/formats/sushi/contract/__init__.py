"""Everything that uses spyne: the models, and the documents made from them.

Importing this package repairs spyne 2.14.0 for Python 3.12 and later. Its copy of `six` serves
`spyne.util.six.moves` through `find_module`, which those versions no longer call.
"""

import sys
import warnings
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class _SixMoves(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.startswith("spyne.util.six.moves") else None

    def exec_module(self, module: ModuleType) -> None:
        del sys.modules[module.__name__]
        sys.modules["spyne.util.six"]._importer.load_module(module.__name__)


sys.meta_path.insert(0, _SixMoves())

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # spyne imports cgi, and has invalid escapes in its strings
    import spyne.protocol.soap  # noqa: F401
