"""The networks' share of one MLO image, in each engine. Times are medians over breasts of many sizes, in seconds."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from benchmarks.common import HEADING, machine, print_table, row, seconds
from dicomnode.analyses.detector import Detector
from dicomnode.analyses.model_set import read_models
from dicomnode.imaging.close_ups import SIDE
from dicomnode.inference.onnx_engine import graph_path, weights_of
from dicomnode.inference.torch_engine import TorchEngine, load_network

CPU = torch.device("cpu")
FILES = read_models(None)[1]
LOOKS = 3  # the mean on real images
BREASTS = [(rows, columns) for rows in (448, 512, 576, 640) for columns in (224, 288, 352)]
NOISE = np.random.default_rng(0).standard_normal(9 * 640 * 352, np.float32)


def plain(files):
    network = load_network(files).eval().requires_grad_(False)
    return lambda batch: network(torch.from_numpy(batch))


def in_openvino(files):
    sys.modules["openvino_telemetry"] = None  # or the import reports to its maker
    import onnx
    import openvino

    model, weights = onnx.load(graph_path(files.settings.architecture), load_external_data=False), weights_of(files)
    for weight in model.graph.initializer:
        weight.CopyFrom(onnx.numpy_helper.from_array(weights[weight.name], weight.name))
    core, settings = openvino.Core(), {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    return core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)


def engines(make):
    return {task: make(files) for task, files in FILES.items()}


def own_engines(device):
    return {task: predictor.engine for task, predictor in Detector(device=device, threads=1).predictors.items()}


def one_image(engines, breast):
    shapes = {"lesion": breast, "calcifications": [3 * side for side in breast]}
    for task, engine in engines.items():
        samples = (LOOKS if task in ("second-look", "outline", "suspicion") else 1) << FILES[task].settings.flip_average
        sides = shapes.get(task) or FILES[task].settings.input_size or (SIDE, SIDE)
        engine(NOISE[: samples * sides[0] * sides[1]].reshape(samples, 1, *sides))


def rows():
    torch.set_num_threads(1)
    rivals = {
        "plain PyTorch": engines(plain),
        "tuned PyTorch": engines(lambda files: TorchEngine(load_network(files), CPU)),
        "OpenVINO": engines(in_openvino),
    }
    runs = [own_engines("cpu"), *rivals.values()]
    times = [[seconds(one_image, each, breast) for each in runs] for breast in 2 * BREASTS]
    ours, *theirs = np.median(times, axis=0).tolist()
    for name, time in zip(rivals, theirs, strict=True):
        yield row("The networks, one image, one core", ours, name, time)
    if torch.cuda.is_available():
        yield from gpu_rows(own_engines("cuda"))


def gpu_rows(engines):
    name = torch.cuda.get_device_name()
    first, alone = (np.median([seconds(one_image, engines, each) for each in n * BREASTS]).item() for n in (1, 5))
    yield row(f"The networks, one image, {name}", alone, "the goal for an H100", 0.01, 1)
    yield row("The same, for the first breast of its size", first, "a later one", alone)
    with ThreadPoolExecutor(16) as threads:
        load = lambda: list(threads.map(lambda breast: one_image(engines, breast), 50 * BREASTS))  # noqa: E731
        loaded = min(seconds(load) for _ in range(3)) / len(50 * BREASTS)
    yield row("The same, 16 images at once", loaded, "the goal for an H100", 0.01, 1)


if __name__ == "__main__":
    print(machine())
    print_table(HEADING, rows())
