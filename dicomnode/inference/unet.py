"""The U-Net behind every task."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dicomnode.inference import encoders
from dicomnode.inference.settings import Architecture
from dicomnode.inference.speck_net import SpeckNet


def new_network(architecture: Architecture) -> "Network":
    return SpeckNet() if architecture.encoder == "specks" else UNet(architecture)


class UNet(nn.Module):
    """Returns logits at stride 4, or 1 if it is plain, for inputs whose sides are multiples of 32."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        is_plain = architecture.encoder == "plain"
        stages, skips = encoders.plain(architecture.width) if is_plain else getattr(encoders, architecture.encoder)()
        widths = skips[-2::-1] if is_plain else [96, 48, 32][1 - len(skips) :]
        widths = widths if architecture.has_decoder else []
        block = encoders.double_convolution if is_plain else encoders.ConvBlock
        self.encoder = nn.ModuleList(stages)
        self.decoder = nn.ModuleList(
            block(below + skip, width)
            for below, skip, width in zip([skips[-1], *widths], skips[-2::-1], widths, strict=False)
        )
        self.head = nn.Conv2d([skips[-1], *widths][-1], architecture.maps, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        for block, skip in zip(self.decoder, skips[-2::-1], strict=False):
            x = block(torch.cat([F.interpolate(x, size=skip.shape[-2:]), skip], dim=1))
        return self.head(x)


Network = UNet | SpeckNet
