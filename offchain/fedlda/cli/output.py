"""Text for a terminal."""

import re

import click

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return _CONTROLS.sub("?", text)


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def say_json(document: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(document)))
