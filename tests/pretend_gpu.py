"""A CUDA device for machines without one. It computes on the CPU, and keeps CUDA's rules.

Storages are tagged. The mode works on torch's public calls and not on its kernels: below them,
torch makes temporaries on the real device, which would look like mixing.
"""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

GPU = torch.device("cuda:0")
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "backward", "_foreach_copy_"}
_MAY_MIX |= {"expand_as", "view_as", "reshape_as"}
_NEED_THE_CPU = {"numpy", "__array__"}
_NEED_FLOATS = {"matmul", "__matmul__", "mm", "bmm", "mv", "dot"}


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self._tagged = WeakIdKeyDictionary()

    def holds(self, tensor):
        return _memory(tensor) in self._tagged

    def _tag(self, result):
        for tensor in _tensors(result):
            self._tagged[_memory(tensor)] = True
        return result

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = options or {}, function.__name__
        if name in ("device", "_parse_to"):
            return function(*arguments, **options)
        if name == "__get__":
            return self._attribute(function, arguments[0])
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, *arguments, **options)
        inputs = _tensors((arguments, options))
        if options.get("device") is not None:
            return self._create(function, arguments, options, inputs)
        if not any(map(self.holds, inputs)):
            return function(*arguments, **options)
        self._enforce(name, arguments, options, inputs)
        result = function(*arguments, **options)
        return result if name == "copy_" else self._tag(result)

    def _attribute(self, getter, tensor):
        value = getter(tensor)
        if not self.holds(tensor):
            return value
        on_a_gpu = {"device": GPU, "is_cuda": True, "is_cpu": False}
        return self._tag(on_a_gpu.get(getter.__self__.__name__, value))

    def _move(self, name, tensor, *arguments, **options):
        if name in ("cuda", "cpu"):
            arguments, options = [name], {}
        copy = options.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **options)
        if arguments and isinstance(arguments[0], Tensor):
            is_bound_for_gpu = self.holds(arguments[0])
        else:
            is_bound_for_gpu = device.type == "cuda" if device else self.holds(tensor)
        copy |= is_bound_for_gpu != self.holds(tensor)
        moved = tensor.to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return self._tag(moved) if is_bound_for_gpu else moved

    def _create(self, function, arguments, options, inputs):
        is_on_gpu = torch.device(options["device"]).type == "cuda"
        if is_on_gpu:
            _refuse_a_generator(options)
        made = function(*arguments, **options | ({"device": "cpu"} if is_on_gpu else {}))
        if function.__name__ in ("as_tensor", "asarray") and is_on_gpu != (
            bool(inputs) and self.holds(inputs[0])
        ):
            made = made.clone()
        return self._tag(made) if is_on_gpu else made

    def _enforce(self, name, arguments, options, inputs):
        if name in _NEED_THE_CPU:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in _NEED_FLOATS and not inputs[0].is_floating_point():
            raise RuntimeError(f"{name} is not implemented for integers on CUDA")
        _refuse_a_generator(options)
        if name in ("__getitem__", "__setitem__") and self.holds(arguments[0]):
            # Indices may come from the CPU. So may values, unless tensors index their places.
            inputs = _tensors(arguments[2:]) if _tensors(arguments[1]) else []
        is_written = name.endswith("_") and not name.endswith("__")
        # A single number on the CPU may be read by any device.
        strays = [
            t for t in inputs if not self.holds(t) and (t.ndim or (is_written and t is inputs[0]))
        ]
        if strays and name not in _MAY_MIX:
            raise RuntimeError(f"{name}: found at least two devices, cuda:0 and cpu")


def _memory(tensor):
    return tensor if tensor.is_sparse else tensor.untyped_storage()


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _refuse_a_generator(options):
    if options.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")


class _Current:
    """In place of `torch.cuda.device`, which torch also uses as a type."""

    def __new__(cls, device):
        return nullcontext()


@contextmanager
def pretend_gpu():
    answers = {
        "device_count": 1,
        "get_device_capability": (7, 0),
        "get_device_name": "Pretend GPU",
        "max_memory_allocated": 2**20,
        "init": None,
        "reset_peak_memory_stats": None,
    }
    with pytest.MonkeyPatch.context() as patch, PretendGpu() as gpu:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        patch.setattr(torch.cuda, "device", _Current)
        patch.setattr(torch.accelerator, "synchronize", lambda *_: None)
        patch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        yield gpu
