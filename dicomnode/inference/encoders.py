"""Encoders. Each is a list of stages whose outputs feed the U-Net's decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ConvBlock(nn.Sequential):
    """Convolution, batch norm, activation: the unit whose batch norm is folded for inference."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 3,
        stride: int = 1,
        groups: int = 1,
        activation: type[nn.Module] = nn.SiLU,
    ) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
            nn.BatchNorm2d(outputs, eps=1e-3),
            activation(inplace=True),
        )


class Residual(nn.Sequential):
    """Adds its layers' output to their input; in training, skips them for some samples."""

    SKIP_RATE = 0.1

    def forward(self, x: Tensor) -> Tensor:
        change = super().forward(x)
        if self.training:
            change = change * F.dropout(x.new_ones(len(x), 1, 1, 1), self.SKIP_RATE)
        return x + change


class LocalExcitation(nn.Module):
    """Squeeze-and-excitation over a window, so that a patch and a whole breast give the same answer."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(channels, squeezed, 1)
        self.excite = nn.Conv2d(squeezed, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        squeezed = self.squeeze(x)
        # On CUDA, padded pooling of channels-last input has wrong gradients (pytorch#188344).
        if squeezed.requires_grad:
            squeezed = squeezed.contiguous()
        pooled = F.avg_pool2d(squeezed, 7, stride=1, padding=3, count_include_pad=False)
        return x * torch.sigmoid(self.excite(F.silu(pooled)))


def _inverted_bottlenecks(inputs: int, outputs: int, stride: int, expansion: int, count: int) -> list[nn.Module]:
    blocks: list[nn.Module] = []
    for index in range(count):
        wide = inputs * expansion
        layers: list[nn.Module] = (
            [ConvBlock(inputs, wide, 3, stride)]
            if outputs <= 48
            else [
                ConvBlock(inputs, wide, 1),
                ConvBlock(wide, wide, 3, stride, groups=wide),
                LocalExcitation(wide, inputs // 4),
            ]
        )
        layers.append(ConvBlock(wide, outputs, 1, activation=nn.Identity))
        blocks.append(Residual(*layers) if index else nn.Sequential(*layers))
        inputs, stride = outputs, 1
    return blocks


def efficientnet() -> tuple[list[nn.Module], list[int]]:
    """EfficientNetV2-B0 (Tan and Le 2021) on one channel, at strides 4 to 32."""
    stages = [
        [ConvBlock(1, 32, stride=2), ConvBlock(32, 16), *_inverted_bottlenecks(16, 32, 2, 4, 2)],
        _inverted_bottlenecks(32, 48, 2, 4, 2),
        _inverted_bottlenecks(48, 96, 2, 4, 3) + _inverted_bottlenecks(96, 112, 1, 6, 5),
        _inverted_bottlenecks(112, 192, 2, 6, 8),
    ]
    return [nn.Sequential(*stage) for stage in stages], [32, 48, 112, 192]


def shallow() -> tuple[list[nn.Module], list[int]]:
    """EfficientNetV2-B0 down to stride 16, which holds a quarter of its weights."""
    stages, widths = efficientnet()
    return stages[:3], widths[:3]


class ChannelNorm(nn.LayerNorm):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def convnext() -> tuple[list[nn.Module], list[int]]:
    """ConvNeXt-Atto (Liu et al. 2022) on one channel, at strides 4 to 32."""
    widths = [40, 80, 160, 320]
    entries: list[list[nn.Module]] = [[nn.Conv2d(1, widths[0], 4, 4), ChannelNorm(widths[0])]]
    entries += [[ChannelNorm(width // 2), nn.Conv2d(width // 2, width, 2, 2)] for width in widths[1:]]
    stages: list[nn.Module] = [
        nn.Sequential(*entry, *(_convnext_block(width) for _ in range(depth)))
        for entry, width, depth in zip(entries, widths, (2, 2, 6, 2), strict=True)
    ]
    stages[-1].add_module("norm", ChannelNorm(widths[-1]))
    return stages, widths


def _convnext_block(width: int) -> nn.Module:
    return Residual(
        nn.Conv2d(width, width, 7, padding=3, groups=width),
        ChannelNorm(width),
        nn.Conv2d(width, 4 * width, 1),
        nn.GELU(),
        nn.Conv2d(4 * width, width, 1),
    )


def plain(width: int) -> tuple[list[nn.Module], list[int]]:
    """The original U-Net's contracting path with batch norm, at strides 1 to 16."""
    widths = [width * 2**level for level in range(5)]
    stages: list[nn.Module] = [double_convolution(1, width)]
    stages += [nn.Sequential(nn.MaxPool2d(2), double_convolution(each // 2, each)) for each in widths[1:]]
    return stages, widths


def double_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        ConvBlock(inputs, outputs, activation=nn.ReLU), ConvBlock(outputs, outputs, activation=nn.ReLU)
    )
