"""Running a network in PyTorch."""

import copy

import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from dicomnode.inference.devices import fastest_precision
from dicomnode.inference.encoders import ConvBlock
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.unet import SIZE_MULTIPLE, Network, new_network


def load_network(files: ModelFiles) -> Network:
    network = new_network(files.settings.architecture)
    network.load_state_dict(safetensors.torch.load(files.weights))
    return network


def folded(network: Network) -> Network:
    """A copy for inference, with batch norm folded into the convolutions."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for block in network.modules():
        if isinstance(block, ConvBlock):
            block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var,arg-type]
    return network


class TorchEngine:
    size_multiple = SIZE_MULTIPLE

    def __init__(self, network: Network, device: torch.device, precision: torch.dtype | None = None) -> None:
        self.device, self.precision = device, precision or fastest_precision(device)
        self.name = str(self.precision).removeprefix("torch.")
        self.network = folded(network).to(device, self.precision, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, batch: np.ndarray) -> np.ndarray:
        inputs = torch.from_numpy(batch).to(self.device).to(self.precision, memory_format=torch.channels_last)
        return self.network(inputs).float().cpu().numpy()
