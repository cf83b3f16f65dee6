"""Writing the ONNX graphs of the default recipes' networks. Run it after any change to their layers."""

import io

import numpy as np
import onnx
import torch

from dicomnode.inference.onnx_engine import graph_path
from dicomnode.inference.settings import Architecture
from dicomnode.inference.unet import new_network
from dicomnode.training.fitting.recipes import RECIPES

_CHANNEL_BLOCK = 8
_SQUEEZED_AXES = {".squeeze.weight": 0, ".squeeze.bias": 0, ".excite.weight": 1}


def write_graph(architecture: Architecture) -> None:
    network, exported = new_network(architecture).eval().requires_grad_(False), io.BytesIO()
    for values in filter(torch.is_floating_point, network.state_dict().values()):
        values.uniform_(0.01, 0.02)  # the exporter merges weights that are equal
    # The newer exporter renames and rearranges weights, which must keep the names that they have in PyTorch.
    torch.onnx.export(
        network,
        (torch.zeros(1, 1, 128, 96),),
        exported,  # type: ignore[arg-type]
        dynamo=False,
        do_constant_folding=False,  # ONNX Runtime folds batch norm into the convolutions as it loads
        opset_version=20,
        input_names=["images"],
        dynamic_axes={"images": {0: "samples", 2: "rows", 3: "columns"}},
    )
    model = onnx.load_from_string(exported.getvalue())
    for weight in model.graph.initializer:
        _fill_up_squeezed_channels(model.graph, weight)
        onnx.external_data_helper.set_external_data(weight, "given-at-load-time")
        weight.ClearField("raw_data")
    graph_path(architecture).write_bytes(model.SerializeToString())


def _fill_up_squeezed_channels(graph: onnx.GraphProto, weight: onnx.TensorProto) -> None:
    """With zeros, as the graph loads. ONNX Runtime pools several times faster over whole blocks of channels."""
    axis = next((axis for ending, axis in _SQUEEZED_AXES.items() if weight.name.endswith(ending)), None)
    if axis is None or not weight.dims[axis] % _CHANNEL_BLOCK:
        return
    filled, amounts = f"{weight.name}.filled", np.zeros((2, len(weight.dims)), np.int64)
    amounts[1, axis] = -weight.dims[axis] % _CHANNEL_BLOCK
    for node in graph.node:
        node.input[:] = [filled if name == weight.name else name for name in node.input]
    make_node, amounts_name = onnx.helper.make_node, f"{weight.name}.amounts"
    graph.node.insert(0, make_node("Pad", [weight.name, amounts_name], [filled]))
    graph.node.insert(0, make_node("Constant", [], [amounts_name], value=onnx.numpy_helper.from_array(amounts.ravel())))


if __name__ == "__main__":
    defaults = [recipe for (_, name), recipe in RECIPES.items() if name == "default"]
    for recipe in filter(None, [*defaults, *(each.second_look for each in defaults)]):
        write_graph(recipe.architecture)
