"""Data that a built-in trainable names by an address, fetched once into its search's folder."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from rung.errors import InputError
from rung.store.buckets import Bucket
from rung.store.files import remove
from rung.store.folder import SearchFolder


def fetch_data(address: str, folder: SearchFolder, env: Mapping[str, str]) -> Path:
    """Every trial, and any retraining, reads this one version. `env` may hold the credentials."""
    place = folder.fetched / hashlib.sha256(address.encode()).hexdigest()[:16]
    if not place.exists():
        os.environ.update({name: value for name, value in env.items() if name.startswith("AWS_")})
        bucket, draft = Bucket(address), folder.drafts / "fetched"
        if not (names := bucket.files()):
            raise InputError(f"data: there is nothing at {address}")
        remove(draft)
        bucket.download(names, draft / bucket.name)
        folder.fetched.mkdir(exist_ok=True)
        draft.rename(place)
    return next(place.iterdir())
