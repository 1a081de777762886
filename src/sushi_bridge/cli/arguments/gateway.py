"""The commands that run the gateway."""

from pathlib import Path

from sushi_bridge.cli.arguments import NewCommand, port


def add_commands(command: NewCommand) -> None:
    demo = command("demo", "harvest from a mock provider through the gateway, and keep both running")
    demo.add_argument("--once", action="store_true", help="exit after the harvest")
    demo.add_argument("--port", type=port, default=0, help="the gateway's port (default: any free one)")

    serve = command("serve", "run the gateway")
    serve.add_argument("--config", type=Path, required=True, metavar="FILE")
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", type=port, default=8080, help="default: %(default)s")
