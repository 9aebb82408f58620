"""torchvision's download, from a local server with the files of Debian's Fashion-MNIST."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from torchvision.datasets import FashionMNIST

from rung_trainables.data.images import load_images
from rung_trainables.settings import ImageSettings

FILES = Path("/usr/share/datasets/fashion-mnist")
pytestmark = pytest.mark.skipif(not FILES.exists(), reason="needs dataset-fashion-mnist")


class Mirror(SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        self.server.asked.append(self.path)
        output.write(source.read(1000 if self.path == self.server.cut else None))


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """Debian compresses the files anew, so their checksums are not torchvision's."""
    server = HTTPServer(("127.0.0.1", 0), partial(Mirror, directory=FILES))
    server.asked, server.cut = [], None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sums = [(f.name, hashlib.md5(f.read_bytes()).hexdigest()) for f in sorted(FILES.iterdir())]
    monkeypatch.setattr(FashionMNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
    monkeypatch.setattr(FashionMNIST, "resources", sums)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()


def test_a_broken_download_is_named_and_a_whole_one_is_kept(mirror, build, tmp_path):
    settings = ImageSettings.parse({"data": "fashion-mnist"})
    mirror.cut = "/t10k-labels-idx1-ubyte.gz"
    with pytest.raises(ValueError, match="'fashion-mnist' could not be downloaded"):
        load_images(settings)

    mirror.cut = None
    dataset = load_images(settings)
    assert dataset.inputs.shape == (70_000, 28, 28, 1)
    assert np.bincount(dataset.parts).tolist() == [60_000, 0, 10_000]
    assert dataset.classes[dataset.labels[0]] == "Ankle boot"

    mirror.asked.clear()
    (tmp_path / "rung/images").rename(tmp_path / "decoded")
    trainable = build("image", data="fashion-mnist", model="linear", train_size=3000, lr=0.003)
    assert trainable.step()["val_accuracy"] > 0.7
    assert mirror.asked == []
