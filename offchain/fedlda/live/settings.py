"""What the initiator's service reads from files: at its start, and again on SIGHUP."""

from dataclasses import dataclass, field
from pathlib import Path

from fedlda.errors import InputError
from fedlda.live.form import Form
from fedlda.service.config import Config, Scoring
from fedlda.tasks.score import read_own_model


@dataclass(frozen=True)
class Settings:
    scoring: Scoring
    form: Form
    token: bytes = field(repr=False)


def read_settings(config: Config) -> Settings:
    if not (scoring := config.scoring):
        raise InputError("The configuration has no [scoring].")
    try:
        token = Path(scoring.token_file).read_text(encoding="utf-8-sig").strip()
    except OSError, UnicodeDecodeError:
        raise InputError(
            f"The 'token_file', {scoring.token_file}, cannot be read as text."
        ) from None
    if not (token and token.isprintable()):
        raise InputError(f"The 'token_file', {scoring.token_file}, must hold one line of text.")
    return Settings(
        scoring, Form(read_own_model(Path(scoring.model)), scoring.reasons), token.encode()
    )
