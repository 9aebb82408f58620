"""HTTP basic authentication in front of an ASGI application."""

import base64
import hmac
from dataclasses import dataclass, field

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send


@dataclass(frozen=True)
class PasswordGate:
    """Lets through the one user, and anyone's health check."""

    app: ASGIApp
    user: str
    password: str = field(repr=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        expected = b"Basic " + base64.b64encode(f"{self.user}:{self.password}".encode())
        is_user = hmac.compare_digest(headers.get(b"authorization", b""), expected)
        if not is_user and scope["path"] != "/health":
            refusal = PlainTextResponse(
                "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.",
                status_code=401,
                headers={"WWW-Authenticate": 'Basic realm="MLflow"'},
            )
            return await refusal(scope, receive, send)
        if headers.get(b"origin", b"").partition(b"://")[2] == headers.get(b"host"):
            # MLflow takes its own page for another site's unless that page is on localhost.
            scope = {**scope, "headers": [h for h in scope["headers"] if h[0] != b"origin"]}
        return await self.app(scope, receive, send)
