"""A network small enough to look at every pixel of a breast, for specks and for clusters of them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dicomnode.inference.encoders import ConvBlock

SPECK_STRIDE, CLUSTER_STRIDE = 2, 16


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> ConvBlock:
    return ConvBlock(inputs, outputs, kernel, stride, activation=nn.ReLU)


class SpeckNet(nn.Module):
    """A U-Net's contracting path with a head at each end. Both maps come at the specks' stride."""

    def __init__(self) -> None:
        super().__init__()
        self.near = nn.Sequential(_block(1, 16, 5, SPECK_STRIDE), _block(16, 16))
        self.specks = nn.Conv2d(16, 1, 1)
        self.far = nn.Sequential(
            nn.MaxPool2d(2),
            _block(16, 32),
            _block(32, 32, stride=2),
            _block(32, 48),
            _block(48, 64, stride=2),
            *(_block(64, 64) for _ in range(3)),
        )
        self.head = nn.Conv2d(64, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        near = self.near(x)
        clusters = F.interpolate(self.head(self.far(near)), scale_factor=CLUSTER_STRIDE // SPECK_STRIDE)
        return torch.cat([self.specks(near), clusters], dim=1)
