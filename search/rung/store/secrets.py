"""The spec's environment variables, and keeping their values out of logs."""

import os
import re
from collections.abc import Mapping

from rung.errors import InputError

_SECRET_NAME = re.compile("key|token|secret|pass|credential", re.IGNORECASE)
_OWN_SECRETS = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "RAY_AUTH_TOKEN")


def resolve_env(env: Mapping[str, str | float]) -> dict[str, str]:
    """The values, with each `${NAME}` filled in from this process."""

    def fill(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"env: ${{{match[1]}}} is not set here; export it first")
        return os.environ[match[1]]

    return {name: re.sub(r"\$\{(\w+)\}", fill, str(value)) for name, value in env.items()}


class Redactor:
    """Hides values of eight characters or more, and of four where the name suggests a secret."""

    def __init__(self, env: Mapping[str, str]) -> None:
        known = {**{name: os.environ.get(name, "") for name in _OWN_SECRETS}, **env}
        secrets = {
            line
            for name, value in known.items()
            for line in value.splitlines()
            if len(line) >= (4 if _SECRET_NAME.search(name) else 8)
        }
        patterns = [re.escape(secret) for secret in sorted(secrets, key=len, reverse=True)]
        self._pattern = re.compile("|".join([*patterns, r"(?<=://)[^/\s:@]+:[^/\s@]+(?=@)"]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub("***", text)
