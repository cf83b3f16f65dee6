"""Running a trained network as fast as the device allows."""

import copy

import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from dicomnode.detection.encoders import ConvBlock
from dicomnode.detection.model_files import ModelFiles
from dicomnode.detection.preprocessing import air_value
from dicomnode.detection.resampling import resize
from dicomnode.detection.settings import ModelSettings
from dicomnode.detection.unet import SIZE_MULTIPLE, UNet
from dicomnode.errors import UserError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise UserError(f'device "{name}" is none of auto, cpu, cuda, cuda:1, ...') from error
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f'device "{name}" was asked for, but PyTorch {torch.__version__} sees {torch.cuda.device_count()} '
            'CUDA GPUs. Install the driver and a CUDA build of PyTorch, or use device "cpu"'
        )
    return device


def fastest_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    # oneDNN also accepts bf16 on CPUs that only emulate it, where it is slower than fp32.
    capabilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32


def load_network(files: ModelFiles) -> UNet:
    network = UNet(files.settings.architecture)
    network.load_state_dict(safetensors.torch.load(files.weights))
    return network


class Predictor:
    """A copy of a network with batch norm folded, channels-last, in the device's fastest precision."""

    def __init__(
        self, network: UNet, settings: ModelSettings, device: torch.device, precision: torch.dtype | None = None
    ) -> None:
        self.settings = settings
        self.device = device
        self.precision = precision or fastest_precision(device)
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        for block in self.network.modules():
            if isinstance(block, ConvBlock):
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var,arg-type]
        self.network.to(device, self.precision, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def logits(self, breast: np.ndarray) -> np.ndarray:
        """The network's maps on the grid of the preprocessed breast."""
        size = self.settings.input_size
        image = torch.from_numpy(resize(breast, size) if size else breast)[None, None].to(self.device)
        rows, columns = image.shape[-2:]
        padding = (0, -columns % SIZE_MULTIPLE, 0, -rows % SIZE_MULTIPLE)
        image = F.pad(image, padding, value=air_value(self.settings.preprocessing))
        maps = self._forward(image)
        if self.settings.flip_average:
            maps = (maps + self._forward(image.flip(2, 3)).flip(2, 3)) / 2
        maps = F.interpolate(maps, size=image.shape[-2:], mode="bilinear")[..., :rows, :columns]
        if size:
            maps = F.interpolate(maps, size=breast.shape, mode="bilinear")
        if not maps.isfinite().all():
            raise FloatingPointError("the network's output is not finite")
        return maps[0].cpu().numpy()

    def _forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network(image.to(self.precision, memory_format=torch.channels_last)).float()
