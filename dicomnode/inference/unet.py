"""The U-Net behind every task."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dicomnode.inference import encoders
from dicomnode.inference.settings import Architecture

SIZE_MULTIPLE = 32


class UNet(nn.Module):
    """Returns logits at `stride`, for inputs whose sides are multiples of that stride."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        is_plain = architecture.encoder == "plain"
        stages, skips = encoders.plain(architecture.width) if is_plain else getattr(encoders, architecture.encoder)()
        widths = skips[-2::-1] if is_plain else [96, 48, 32][1 - len(skips) :]
        block = encoders.double_convolution if is_plain else encoders.ConvBlock
        self.stride = 1 if is_plain else 4
        self.encoder = nn.ModuleList(stages)
        self.decoder = nn.ModuleList(
            block(below + skip, width)
            for below, skip, width in zip([skips[-1], *widths], skips[-2::-1], widths, strict=False)
        )
        self.head = nn.Conv2d(widths[-1], architecture.maps, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        for block, skip in zip(self.decoder, skips[-2::-1], strict=True):
            x = block(torch.cat([F.interpolate(x, size=skip.shape[-2:]), skip], dim=1))
        return self.head(x)
