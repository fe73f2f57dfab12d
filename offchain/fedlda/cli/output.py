"""Text for a terminal."""

import re

import click

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# The other layers name a setting by its Python keyword, in backticks: `date_order`.
_SETTING = re.compile(r"`([a-z_]+)`")
_SPELLED_OTHERWISE = {"n_components": "components"}


def printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return _CONTROLS.sub("?", text)


def with_flags(text: str) -> str:
    """Each setting that the text names, as it is spelled on the command line."""
    from fedlda.cli import fedlda

    known = {
        flag for command in fedlda.commands.values() for it in command.params for flag in it.opts
    }

    def spelled(named: re.Match[str]) -> str:
        flag = "--" + _SPELLED_OTHERWISE.get(named[1], named[1]).replace("_", "-")
        return flag if flag in known else named[0]

    return _SETTING.sub(spelled, text)


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(with_flags(text)), err=err)


def say_json(document: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(document)))
