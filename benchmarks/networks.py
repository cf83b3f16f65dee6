"""The networks' share of one MLO image, in each engine. Times are medians over breasts of many sizes, in seconds."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from benchmarks.common import HEADING, machine, print_table, row, seconds
from dicomnode.analyses.detector import Detector
from dicomnode.analyses.model_set import read_models
from dicomnode.imaging.close_ups import SIDE
from dicomnode.inference.devices import fastest_precision
from dicomnode.inference.onnx_engine import OnnxEngine, graph_path
from dicomnode.inference.torch_engine import TorchEngine, folded, load_network

CPU = torch.device("cpu")
FILES = read_models(None)[1]
LOOKS = 3  # the mean on real images
BREASTS = [(rows, columns) for rows in (448, 512, 576, 640) for columns in (224, 288, 352)]


def plain(network, _):
    network.eval().requires_grad_(False)
    return lambda batch: network(torch.from_numpy(batch))


def in_openvino(network, graph):
    sys.modules["openvino_telemetry"] = None  # or the import reports to its maker
    import onnx
    import openvino

    model, weights = onnx.load(graph, load_external_data=False), folded(network).state_dict()
    for weight in model.graph.initializer:
        weight.CopyFrom(onnx.numpy_helper.from_array(weights[weight.name].numpy(), weight.name))
    core = openvino.Core()
    return core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"INFERENCE_NUM_THREADS": 1})


def engines(make):
    return {task: make(load_network(each), graph_path(each.settings.architecture)) for task, each in FILES.items()}


def own_engines(device):
    return {task: predictor.engine for task, predictor in Detector(device=device).predictors.items()}


def one_image(engines, breast):
    shapes = {"lesion": breast, "calcifications": [3 * side for side in breast]}
    for task, engine in engines.items():
        multiple = getattr(engine, "size_multiple", 1)
        sides = [
            side + -side % multiple for side in shapes.get(task) or FILES[task].settings.input_size or (SIDE, SIDE)
        ]
        for _ in range(1 + FILES[task].settings.flip_average):
            engine(np.zeros((LOOKS if task in ("second-look", "outline", "suspicion") else 1, 1, *sides), np.float32))


def rows():
    torch.set_num_threads(1)
    rivals = {
        "plain fp32 PyTorch": engines(plain),
        "tuned PyTorch": engines(lambda network, _: TorchEngine(network, CPU)),
        "ONNX Runtime": engines(OnnxEngine),
        "OpenVINO": engines(in_openvino),
    }
    runs = [own_engines("cpu"), *rivals.values()]
    times = [[seconds(one_image, each, breast) for each in runs] for breast in 2 * BREASTS]
    ours, *theirs = np.median(times, axis=0).tolist()
    targets = [0.4 if fastest_precision(CPU) == torch.bfloat16 else None, 1.1, 1.1, 1.1]
    for name, time, target in zip(rivals, theirs, targets, strict=True):
        yield row("The networks, one image, one core", ours, name, time, target)
    if torch.cuda.is_available():
        yield from gpu_rows(own_engines("cuda"))


def gpu_rows(engines):
    name = torch.cuda.get_device_name()
    alone = np.median([seconds(one_image, engines, breast) for breast in 5 * BREASTS]).item()
    yield row(f"The networks, one image, {name}", alone, "the goal for an H100", 0.01, 1)
    with ThreadPoolExecutor(16) as threads:
        load = lambda: list(threads.map(lambda breast: one_image(engines, breast), 50 * BREASTS))  # noqa: E731
        loaded = min(seconds(load) for _ in range(3)) / len(50 * BREASTS)
    yield row("The same, 16 images at once", loaded, "the goal for an H100", 0.01, 1)


if __name__ == "__main__":
    print(machine())
    print_table(HEADING, rows())
