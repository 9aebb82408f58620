"""What a job takes to a cluster's head."""

import io
import json
import tarfile
import zipfile

import pytest
from cryptography.exceptions import InvalidTag
from ray._private.ray_constants import DASHBOARD_CLIENT_MAX_SIZE

from rung.cluster import package


def test_it_travels_sealed_and_in_pieces_that_ray_takes(tmp_path, monkeypatch):
    assert package.PIECE_BYTES < 0.9 * DASHBOARD_CLIENT_MAX_SIZE
    monkeypatch.setattr(package, "PIECE_BYTES", 1000)
    (payload := tmp_path / "payload").mkdir()
    (payload / "private.json").write_text("hunter2" * 500)
    archives = list(package.pack({"password": "hunter2"}, payload, "salt", "token"))
    assert len(archives) > 10
    assert not any(b"hunter2" in archive or len(archive) > 1500 for archive in archives)

    folders = [tmp_path / str(index) for index in range(len(archives))]
    for archive, folder in zip(archives, folders, strict=True):
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    with pytest.raises(InvalidTag):
        package.unpack(folders, tmp_path, "salt", None)
    package.unpack(folders[::-1] * 2, tmp_path, "salt", "token")
    assert json.loads((tmp_path / package.REQUEST).read_bytes()) == {"password": "hunter2"}
    assert (tmp_path / package.PAYLOAD).stat().st_mode & 0o077 == 0
    with tarfile.open(tmp_path / package.PAYLOAD) as tar:
        assert tar.extractfile("./private.json").read() == b"hunter2" * 500
