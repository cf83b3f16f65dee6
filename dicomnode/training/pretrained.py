"""ImageNet weights for the encoder. Only training from scratch downloads them."""

import re

import safetensors.torch
from huggingface_hub import hf_hub_download
from torch import nn

from dicomnode.errors import UserError

_REPOSITORY = "timm/tf_efficientnetv2_b0.in1k"
_LAYER_ORDER = {
    "fused": ["conv_exp", "bn1", "conv_pwl", "bn2"],
    "depthwise": ["conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3"],
}


def load_imagenet_weights(encoder: nn.Module) -> None:
    try:
        published = safetensors.torch.load_file(hf_hub_download(_REPOSITORY, "model.safetensors"))
    except OSError as error:
        raise UserError(f"cannot download {_REPOSITORY} from huggingface.co; --fine-tune needs no download") from error
    published["conv_stem.weight"] = published["conv_stem.weight"].sum(dim=1, keepdim=True)
    names = ["conv_stem", "bn1", "blocks.0.0.conv", "blocks.0.0.bn1"]
    for block in sorted({match[0] for key in published if (match := re.match(r"blocks\.[1-5]\.\d", key))}):
        kind = "fused" if f"{block}.conv_exp.weight" in published else "depthwise"
        names += [f"{block}.{layer}" for layer in _LAYER_ORDER[kind]]
    layers = [layer for layer in encoder.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    for name, layer in zip(names, layers, strict=True):
        layer.load_state_dict({key: published[f"{name}.{key}"] for key in layer.state_dict()})
