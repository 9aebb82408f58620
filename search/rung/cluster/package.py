"""What a job takes to the head: encrypted, and in pieces that Ray's Jobs API accepts.

Ray keeps packages in its store and unpacks them where any user of the head can read them, and a
request holds the spec's `env` and MLflow's password. So the key is not in the package: it is made
from the job's own salt and the cluster's token.

`python -m rung.cluster.package MODULE` decrypts the files on the head, then becomes MODULE.
"""

import hmac
import io
import json
import os
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rung.cluster.credentials import ray_token

REQUEST, PAYLOAD = "request.json", "payload.tar"
PIECE_BYTES = 64 * 2**20
"""Ray refuses an upload of more than 100 MiB."""
SALT, USES_TOKEN = "RUNG_PACKAGE_SALT", "RUNG_PACKAGE_USES_TOKEN"
_SUFFIX = ".rung-sealed"


def pack(
    request: dict[str, Any], payload: Path | None, salt: str, token: str | None
) -> Iterator[bytes]:
    """Zip archives: the job's working directory, and then any that go on its PYTHONPATH."""
    key = _key(salt, token)
    yield _sealed(key, f"{REQUEST}.0000", json.dumps(request).encode())
    if payload is None:
        return
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as tar:  # A zip would lose modes and times.
            tar.add(payload, ".", filter=lambda item: None if item.issym() else item)
        file.seek(0)
        for index, piece in enumerate(iter(lambda: file.read(PIECE_BYTES), b"")):
            yield _sealed(key, f"{PAYLOAD}.{index:04}", piece)


def unpack(folders: list[Path], target: Path, salt: str, token: str | None) -> None:
    """Joins the pieces in `folders` into files in `target` that only their owner reads."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    pieces = {piece.name: piece for folder in folders for piece in folder.glob(f"*{_SUFFIX}")}
    for _, piece in sorted(pieces.items()):
        sealed, file = piece.read_bytes(), target / Path(piece.stem).stem
        file.touch(mode=0o600)
        with file.open("ab") as joined:
            joined.write(AESGCM(_key(salt, token)).decrypt(sealed[:12], sealed[12:], None))
        piece.unlink()


def _key(salt: str, token: str | None) -> bytes:
    return hmac.digest(salt.encode(), (token or "").encode(), "sha256")


def _sealed(key: bytes, name: str, content: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = os.urandom(12)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name + _SUFFIX, nonce + AESGCM(key).encrypt(nonce, content, None))
    return buffer.getvalue()


if __name__ == "__main__":
    places = [Path(place) for place in [".", *os.environ.get("PYTHONPATH", "").split(os.pathsep)]]
    unpack(places, Path(), os.environ.pop(SALT), ray_token() if os.getenv(USES_TOKEN) else None)
    os.execv(sys.executable, [sys.executable, "-P", "-m", sys.argv[1]])
