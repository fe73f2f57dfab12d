"""The command line. Commands import what they need when they run, so that it starts quickly."""

import gc
from typing import Any

import click

from fedlda.cli import agents, consortium, local, standing
from fedlda.cli.output import say
from fedlda.cli.tuning import tune_process
from fedlda.errors import FedldaError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FedldaError as error:
            say(f"Error: {error}", err=True)
            ctx.exit(error.exit_status)
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            say(f"Error: {error.strerror or error}{where}.\nMend that, then run again.", err=True)
            ctx.exit(1)


@click.group(
    cls=_Commands,
    commands=[*local.COMMANDS, *consortium.COMMANDS, *agents.COMMANDS, *standing.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="fedlda")
def fedlda() -> None:
    """Linear discriminant analysis across organisations, without pooling their rows."""


def main() -> None:
    tune_process()
    try:
        fedlda(prog_name="fedlda")
    finally:
        gc.freeze()
