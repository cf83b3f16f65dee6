"""Which device runs the networks, and in what precision."""

import torch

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


def gpus_for(name: str) -> list[str]:
    """A name without a number stands for every GPU."""
    device = choose_device(name)
    if device.type != "cuda":
        return []
    return [f"cuda:{index}" for index in range(torch.cuda.device_count()) if device.index in (None, index)]


def fastest_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    # oneDNN also accepts bf16 on CPUs that only emulate it, where it is slower than fp32.
    capabilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32
