"""An image tower as an ONNX model whose linear layers multiply 8-bit integers."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from onnxscript import FLOAT
from onnxscript import opset20 as op
from torch import Tensor, fx, nn

from benchmark._backbones.libraries import Batch, LibraryEncoder

# AVX2 adds pairs of products in 16 bits. With 7-bit weights, 2 · 255 · 63 cannot overflow them.
_LARGEST_WEIGHT = 63
_OPSET = 20  # The first with GELU as one operation.
_TINY = 1e-12


@torch.library.custom_op("cbm_benchmark::int8_linear", mutates_args=())
def _int8_linear(inputs: Tensor, weights: Tensor, steps: Tensor, bias: Tensor) -> Tensor:
    """Stands for `_onnx_int8_linear` in a graph. That one also rounds the inputs to 8 bits."""
    return inputs @ weights.float() * steps + bias


@_int8_linear.register_fake
def _int8_linear_shape(inputs: Tensor, weights: Tensor, steps: Tensor, bias: Tensor) -> Tensor:
    return inputs.new_empty(*inputs.shape[:-1], weights.shape[1])


def _onnx_int8_linear(inputs: Any, weights: Any, steps: Any, bias: Any) -> Any:
    """In standard operations, which ONNX Runtime fuses into one."""
    rounded, input_step, zero = op.DynamicQuantizeLinear(inputs)
    products = op.Cast(op.MatMulInteger(rounded, weights, zero), to=FLOAT.dtype)
    return op.Add(op.Mul(products, op.Mul(input_step, steps)), bias)


class Int8Linear(nn.Module):
    """x Wᵀ + b = (x / s) (W s)ᵀ + b, with W s rounded to integers times a step per output.

    A transformer has a few input channels that are far larger than the rest, and would leave those
    no bits. As in SmoothQuant (Xiao et al., 2023), s_j = √(max |x_j| / max |W_j|) moves half of
    their size into the weights.
    """

    damping: Tensor
    weights: Tensor
    steps: Tensor
    bias: Tensor

    def __init__(self, example: Tensor, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        input_size = _at_least_median(example.abs().flatten(0, -2).amax(dim=0))
        smoothing = (input_size / _at_least_median(weight.abs().amax(dim=0))).sqrt()
        smoothed = (weight * smoothing).T
        steps = smoothed.abs().amax(dim=0).clamp(min=_TINY) / _LARGEST_WEIGHT
        self.register_buffer("damping", 1 / smoothing)
        self.register_buffer("weights", (smoothed / steps).round().to(torch.int8).contiguous())
        self.register_buffer("steps", steps)
        self.register_buffer("bias", torch.zeros_like(steps) if bias is None else bias.clone())

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = _int8_linear(inputs * self.damping, self.weights, self.steps, self.bias)
        return outputs


def _at_least_median(sizes: Tensor) -> Tensor:
    """A channel that is quiet on the example may be loud on a photograph, so none is amplified."""
    return sizes.clamp(min=max(float(sizes.median()), _TINY))


class _Calibration(fx.Interpreter):
    """One pass over an example, which finds the nodes to replace."""

    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.layers: dict[fx.Node, Int8Linear] = {}
        self.idle_masks: list[fx.Node] = []
        self._varying: set[fx.Node] = set()

    def run_node(self, node: fx.Node) -> Any:
        if node.op == "placeholder" or self._varying.intersection(node.all_input_nodes):
            self._varying.add(node)
        values = self.fetch_args_kwargs_from_env(node)[0]
        if node.target is torch.ops.aten.linear.default:
            # A layer that sees one vector, such as a pooling head, costs nothing in fp32.
            if self._varying.isdisjoint(node.args[1:]) and values[0].shape[:-1].numel() > 1:
                self.layers[node] = Int8Linear(*values)
        elif node.target is torch.ops.aten.scaled_dot_product_attention.default:
            mask = values[3] if len(values) > 3 and node.args[3] not in self._varying else None
            if mask is not None and mask.dtype == torch.bool and mask.all():
                self.idle_masks.append(node)
        return super().run_node(node)


class _Tower(nn.Module):
    """Pixels to embeddings and, if there are any, patch tokens."""

    def __init__(self, encoder: LibraryEncoder) -> None:
        super().__init__()
        self.model, self._encoder = encoder.model, encoder

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        embeddings, tokens = self._encoder.forward({"pixel_values": pixels})
        return (embeddings,) if tokens is None else (embeddings, tokens)


def _quantised(tower: nn.Module, pixels: Tensor) -> fx.GraphModule:
    module: fx.GraphModule = torch.export.export(tower, (pixels,), strict=False).module()
    calibration = _Calibration(module)
    calibration.run(pixels)
    if not calibration.layers:
        raise ValueError("it has no linear layers to quantise")
    for node, layer in calibration.layers.items():
        module.add_submodule(node.name, layer)
        node.op = "call_module"
        node.target = node.name
        node.args = node.args[:1]
    for node in calibration.idle_masks:  # Each would cost three passes over the attention scores.
        node.update_arg(3, None)
    module.graph.eliminate_dead_code()
    module.recompile()
    return module


def export_int8(encoder: LibraryEncoder, example: Batch, path: Path) -> None:
    """Write the tower for one picture of the example's size. The example sets the smoothing."""
    if list(example) != ["pixel_values"]:
        raise ValueError("it reads more than pixels")
    pixels = example["pixel_values"].contiguous()
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        module = _quantised(_Tower(encoder), pixels)
        program = torch.onnx.export(
            torch.export.export(module, (pixels,), strict=False),
            custom_translation_table={
                torch.ops.cbm_benchmark.int8_linear.default: _onnx_int8_linear
            },
            input_names=["pixels"],
            opset_version=_OPSET,
            dynamo=True,
            optimize=True,
            verbose=False,
        )
    assert program is not None
    program.save(path)
