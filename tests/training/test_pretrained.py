"""The published weights, against the forward pass that their own layer names describe."""

import pytest
import safetensors.torch
import torch
from torch.nn import functional as F

from dicomnode.errors import UserError
from dicomnode.inference.settings import Architecture
from dicomnode.inference.unet import UNet
from dicomnode.training.fitting import pretrained

GREY = torch.randn(1, 1, 64, 64, generator=torch.Generator().manual_seed(0))


def loaded(kind):
    encoder = UNet(Architecture(encoder=kind)).encoder.eval().requires_grad_(False)
    try:
        pretrained.load_imagenet_weights(encoder, kind)
    except UserError as error:
        pytest.skip(str(error))
    path = pretrained.hf_hub_download(pretrained._REPOSITORIES[kind], "model.safetensors")
    return torch.nn.Sequential(*encoder), safetensors.torch.load_file(path)


def blocks(weights, prefix):
    numbers = {name.removeprefix(prefix).split(".")[0] for name in weights if name.startswith(prefix)}
    return [f"{prefix}{number}" for number in sorted(numbers, key=int)]


def convolve(x, weights, name, stride=1, is_padded=True):
    weight = weights[f"{name}.weight"]
    padding, groups = weight.shape[-1] // 2 if is_padded else 0, x.shape[1] // weight.shape[1]
    return F.conv2d(x, weight, weights.get(f"{name}.bias"), stride, padding, groups=groups)


def test_convnext_computes_what_the_published_network_does_on_a_grey_image():
    encoder, weights = loaded("convnext")

    def norm(x, name):
        return F.layer_norm(
            x.movedim(1, -1), x.shape[1:2], weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-6
        ).movedim(-1, 1)

    x = norm(convolve(GREY.repeat(1, 3, 1, 1), weights, "stem.0", 4, is_padded=False), "stem.1")
    for stage in blocks(weights, "stages."):
        if f"{stage}.downsample.0.weight" in weights:
            x = convolve(norm(x, f"{stage}.downsample.0"), weights, f"{stage}.downsample.1", 2, is_padded=False)
        for block in blocks(weights, f"{stage}.blocks."):
            wide = convolve(
                norm(convolve(x, weights, f"{block}.conv_dw"), f"{block}.norm"), weights, f"{block}.mlp.fc1"
            )
            x = x + convolve(F.gelu(wide), weights, f"{block}.mlp.fc2") * weights[f"{block}.gamma"].view(-1, 1, 1)
    torch.testing.assert_close(encoder(GREY), norm(x, "head.norm"), atol=1e-3, rtol=1e-3)


def test_efficientnet_computes_what_the_published_network_does_on_a_grey_image():
    """The image is so small that the local excitation's window covers all of it, as the published global one does."""
    encoder, weights = loaded("efficientnet")

    def layer(x, convolution, norm, stride=1):
        statistics = (weights[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(convolve(x, weights, convolution, stride), *statistics, eps=1e-3)

    x = F.silu(layer(GREY.repeat(1, 3, 1, 1), "conv_stem", "bn1", 2))
    x = F.silu(layer(x, "blocks.0.0.conv", "blocks.0.0.bn1"))
    for stage, first_stride in zip(blocks(weights, "blocks.")[1:], (2, 2, 2, 1, 2), strict=True):
        for index, block in enumerate(blocks(weights, f"{stage}.")):
            stride = 1 if index else first_stride
            if f"{block}.conv_exp.weight" in weights:
                wide, last = F.silu(layer(x, f"{block}.conv_exp", f"{block}.bn1", stride)), "bn2"
            else:
                wide, last = F.silu(layer(x, f"{block}.conv_pw", f"{block}.bn1")), "bn3"
                wide = F.silu(layer(wide, f"{block}.conv_dw", f"{block}.bn2", stride))
                squeezed = F.silu(convolve(wide.mean((2, 3), keepdim=True), weights, f"{block}.se.conv_reduce"))
                wide = wide * convolve(squeezed, weights, f"{block}.se.conv_expand").sigmoid()
            x = layer(wide, f"{block}.conv_pwl", f"{block}.{last}") + (x if index else 0)
    torch.testing.assert_close(encoder(GREY), x, atol=1e-2, rtol=1e-3)


def test_without_the_hub_the_message_says_what_needs_no_download(monkeypatch):
    def unreachable(*_):
        raise OSError

    monkeypatch.setattr(pretrained, "hf_hub_download", unreachable)
    with pytest.raises(UserError, match="--fine-tune needs no download"):
        pretrained.load_imagenet_weights(torch.nn.Identity(), "convnext")
