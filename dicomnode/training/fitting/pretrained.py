"""ImageNet weights for the encoders. Only training from scratch downloads them."""

import re

import safetensors.torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from dicomnode.errors import UserError

_REPOSITORIES = {"efficientnet": "timm/tf_efficientnetv2_b0.in1k", "convnext": "timm/convnext_atto.d2_in1k"}
_LAYER_ORDER = {
    "fused": ["conv_exp", "bn1", "conv_pwl", "bn2"],
    "depthwise": ["conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3"],
    "convnext": ["conv_dw", "norm", "mlp.fc1", "mlp.fc2"],
}


def load_imagenet_weights(encoder: nn.Module, kind: str) -> None:
    is_whole, kind = kind != "shallow", kind.replace("shallow", "efficientnet")
    try:
        published = safetensors.torch.load_file(hf_hub_download(_REPOSITORIES[kind], "model.safetensors"))
    except OSError as error:
        raise UserError(
            f"cannot download {_REPOSITORIES[kind]} from huggingface.co; --fine-tune needs no download"
        ) from error
    names = _efficientnet_layers(published) if kind == "efficientnet" else _convnext_layers(published)
    published[f"{names[0]}.weight"] = published[f"{names[0]}.weight"].sum(dim=1, keepdim=True)
    layers = [layer for layer in encoder.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d | nn.LayerNorm)]
    for name, layer in zip(names, layers, strict=is_whole):
        state = {key: published[f"{name}.{key}"] for key in layer.state_dict()}
        # ConvNeXt scales each block's output, which its last convolution can do as well.
        if (scale := published.get(name.replace("mlp.fc2", "gamma"))) is not None:
            state = {"weight": state["weight"] * scale.view(-1, 1, 1, 1), "bias": state["bias"] * scale}
        layer.load_state_dict(state)


def _efficientnet_layers(published: dict[str, Tensor]) -> list[str]:
    names = ["conv_stem", "bn1", "blocks.0.0.conv", "blocks.0.0.bn1"]
    for block in _prefixes(published, r"blocks\.[1-5]\.\d"):
        kind = "fused" if f"{block}.conv_exp.weight" in published else "depthwise"
        names += [f"{block}.{layer}" for layer in _LAYER_ORDER[kind]]
    return names


def _convnext_layers(published: dict[str, Tensor]) -> list[str]:
    names = ["stem.0", "stem.1"]
    for stage in range(4):
        names += _prefixes(published, rf"stages\.{stage}\.downsample\.\d")
        blocks = _prefixes(published, rf"stages\.{stage}\.blocks\.\d")
        names += [f"{block}.{layer}" for block in blocks for layer in _LAYER_ORDER["convnext"]]
    return [*names, "head.norm"]


def _prefixes(published: dict[str, Tensor], pattern: str) -> list[str]:
    return sorted({match[0] for key in published if (match := re.match(pattern, key))})
