"""The cluster's two secrets: Ray's token, and the tracking server's password."""

import os
import secrets
from pathlib import Path

from rung.errors import InputError

TRACKING_USER = "rung"


def keep_secret(file: Path) -> str:
    """The secret in this file, which is first generated if there is none."""
    if not (file.exists() and file.read_text().strip()):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        file.chmod(0o600)
        file.write_text(secrets.token_hex(32))
    return file.read_text().strip()


def ray_token_place(*, generate: bool) -> str:
    """Says where Ray will find its token, looking where Ray does and in the same order."""
    if os.environ.get("RAY_AUTH_TOKEN"):
        return "$RAY_AUTH_TOKEN"
    file = _ray_token_file()
    if not generate and not file.is_file():
        raise InputError(
            f"joining needs the head's Ray token: copy it to {file}, or export RAY_AUTH_TOKEN"
        )
    keep_secret(file)
    return str(file)


def ray_token() -> str | None:
    file = _ray_token_file()
    token = os.environ.get("RAY_AUTH_TOKEN") or (file.read_text() if file.is_file() else "")
    return token.strip() or None


def _ray_token_file() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray/auth_token").absolute()
