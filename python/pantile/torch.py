"""Kernels as PyTorch operators."""

from typing import Any

import torch

from ._errors import Error
from ._kernel import Argument, Kernel
from ._tensors import DTYPE_NAMES

__all__ = ["custom_op"]

_SCALAR_TYPES = {"f32": "float", "i32": "SymInt", "i64": "SymInt", "bool": "bool"}


def _parameter(position: int, argument: Argument) -> str:
    if argument.role == "scalar":
        return f"{_SCALAR_TYPES[argument.dtype]} {argument.name}"
    return f"Tensor(a{position}!) {argument.name}" if argument.role == "inout" else f"Tensor {argument.name}"


def _extents(kernel: Kernel, inputs: list[Argument], values: tuple[Any, ...]) -> dict[str, Any]:
    """Works as a launch does, but on symbolic sizes too, and without guarding on them."""
    sizes: dict[str, Any] = {}
    for argument, value in zip(inputs, values, strict=True):
        if argument.role == "scalar":
            continue
        if value.dim() < len(argument.dimensions):
            raise Error(
                f"{argument.name}: its shape is {tuple(value.shape)}, but it must be {' x '.join(argument.dimensions)}"
            )
        for name, size in zip(reversed(argument.dimensions), reversed(value.shape), strict=False):
            sizes.setdefault(name, size)
    for name, size, terms, offset, divisor in kernel._package.extents():
        if size is not None:
            sizes[name] = size
        elif name not in sizes and terms and all(term in sizes for term, _ in terms):
            sizes[name] = (sum(sizes[term] * factor for term, factor in terms) + offset) // divisor
    return sizes


def custom_op(name: str, kernel: Kernel) -> Any:
    """Registers a kernel as the operator `name`, such as "layers::linear", which `torch.compile` keeps in its graph.

    The operator takes and returns what a call of the kernel does, and is declared to mutate its `inout` tensors.
    Returns what `torch.library.custom_op` does, whose `register_autograd` gives it a gradient.
    """
    inputs = [each for each in kernel.arguments if each.role != "out"]
    outputs = [each for each in kernel.arguments if each.role == "out"]
    tensors = [position for position, each in enumerate(inputs) if each.role != "scalar"]
    if not tensors:
        raise Error(f"{kernel.name} takes no tensor, so PyTorch could not tell which device to run it on")
    parameters = ", ".join(_parameter(position, each) for position, each in enumerate(inputs))
    results = "Tensor" if len(outputs) == 1 else f"({', '.join(['Tensor'] * len(outputs))})"

    def run(*values: Any) -> Any:
        return kernel(*values)

    def describe(*values: Any) -> Any:
        sizes = _extents(kernel, inputs, values)
        made = []
        for each in outputs:
            if unknown := [dimension for dimension in each.dimensions if dimension not in sizes]:
                raise Error(f"{each.name}: the inputs do not give its size along {unknown[0]}; fix that when compiling")
            shape = [sizes[dimension] for dimension in each.dimensions]
            made.append(values[tensors[0]].new_empty(shape, dtype=getattr(torch, DTYPE_NAMES[each.dtype])))
        return made[0] if len(made) == 1 else tuple(made) or None

    mutated = [each.name for each in inputs if each.role == "inout"]
    operator = torch.library.custom_op(name, run, mutates_args=mutated, schema=f"({parameters}) -> {results}")
    operator.register_fake(describe)
    return operator
