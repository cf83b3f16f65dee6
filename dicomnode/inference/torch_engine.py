"""Running a network in PyTorch."""

import copy
import re

import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from dicomnode.errors import DeviceFull
from dicomnode.inference.encoders import ConvBlock
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.unet import Network, new_network

_NO_GPU_MEMORY = re.compile(r"CUDA.*out of memory|CU\w+_ALLOC(ATION)?_FAILED")  # in the words of CUDA and its libraries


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
    def __init__(self, network: Network, device: torch.device, precision: torch.dtype = torch.float32) -> None:
        self.device, self.precision = device, precision
        self.name = f"{str(precision).removeprefix('torch.')}, PyTorch"
        if device.type == "cuda":
            torch.backends.cudnn.allow_tf32 = False  # or convolutions round to 10 bits
        self.network = folded(network).to(device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, batch: np.ndarray) -> np.ndarray:
        try:
            inputs = torch.from_numpy(batch).to(self.device).to(self.precision, memory_format=torch.channels_last)
            return self.network(inputs).float().cpu().numpy()
        except RuntimeError as error:
            if not isinstance(error, torch.OutOfMemoryError) and not _NO_GPU_MEMORY.search(str(error)):
                raise
            shortage = DeviceFull(f"{self.device} is out of memory: {error}")
        torch.cuda.empty_cache()  # only now, when the error no longer holds the batch's tensors
        raise shortage
