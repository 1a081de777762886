import sys

from sushi_bridge.cli import main

sys.exit(main())
