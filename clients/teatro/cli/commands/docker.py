"""`teatro docker`"""

import os
import shutil
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from teatro.calling_process import require_own_process
from teatro.cli.common import command_group
from teatro.cli.container import DEFAULT_IMAGE, plan_launch
from teatro.cli.container_helper import fork_helper
from teatro_core.runtime.errors import NotFoundError
from teatro_core.runtime.home import Home

app = command_group("Run Teatro in a container.", 'teatro docker run --yolo -- "upgrade the dependencies"')
app.callback()(lambda: None)  # This makes `run` a subcommand, though it is the only one.


class _AsTyped(TyperCommand):
    """Keeps the words as they were typed, `--` included, for the Teatro in the container."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        return super().parse_args(ctx, args if args in (["-h"], ["--help"]) else [])


@app.command(cls=_AsTyped, epilog='Example: cat app.log | teatro docker run -- "why does it crash?"')
def run(
    context: typer.Context,
    arguments: Annotated[list[str] | None, typer.Argument(help="Teatro's own flags, and the goal.")] = None,
    image: Annotated[str, typer.Option("--image", metavar="IMAGE", help="Or set TEATRO_DOCKER_IMAGE.")] = DEFAULT_IMAGE,
) -> None:
    """Run Teatro in a container that has this project and one provider's key."""
    require_own_process()
    docker = shutil.which("docker")
    if docker is None:
        raise NotFoundError("docker is not on PATH. Install Docker, or run the task without `docker run`.")
    launch = plan_launch(context.meta["words"], Home(), os.environ, os.isatty(0) and os.isatty(1))
    fork_helper(launch.private, launch.relay, launch.watched)
    os.execve(docker, ["docker", *launch.arguments], {**os.environ, **launch.variables})
