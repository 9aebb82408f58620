"""torchvision's ResNets, fitted to the size and channels of the data."""

from __future__ import annotations

from torch import nn

from rung_trainables.settings import ImageSettings

_SMALL_SIDE = 64


def build_resnet(settings: ImageSettings, shape: tuple[int, int, int], classes: int) -> nn.Module:
    """An untrained ResNet. For small images its stem keeps the resolution, as is usual."""
    from torchvision.models import get_model  # takes seconds to import

    height, width, channels = shape
    network: nn.Module = get_model(settings.model, num_classes=classes, **settings.model_args)
    if max(height, width) <= _SMALL_SIDE:
        network.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
        network.maxpool = nn.Identity()
    else:
        network.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    network.fc = nn.Sequential(nn.Dropout(settings.dropout), network.get_submodule("fc"))
    return network
