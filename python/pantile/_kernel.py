"""A compiled program, as something to call."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import _native, _programs
from ._errors import Error
from ._queues import NO_QUEUE, cuda_handles, xe_handles
from ._tensors import empty, export


@dataclass(frozen=True)
class Argument:
    """One parameter of a kernel function. In `shape`, None is a size that each call gives."""

    name: str
    role: Literal["in", "out", "inout", "scalar"]
    dtype: str
    dimensions: tuple[str, ...]
    shape: tuple[int | None, ...]


def run_model(folder: Path) -> None:
    _programs.run("pantile", ["detail-simulate", "--", str(folder)])


class Kernel:
    """A compiled program, from `compile`, `compile_cpp` or `load`. Several threads may call it at once."""

    name: str
    target: str
    arguments: tuple[Argument, ...]

    def __init__(self, _package: _native.Package, _recompile: Callable[[str], _native.Package] | None) -> None:
        sizes = {name: size for name, size, *_ in _package.extents()}
        self.name = _package.name()
        self.target = _package.target()
        self.arguments = tuple(
            Argument(name, role, dtype, tuple(dimensions), tuple(sizes[each] for each in dimensions))
            for name, role, dtype, dimensions in _package.arguments()
        )
        self._package = _package
        launcher = _native.Launcher(_package, _recompile)
        self._launch, self._launch_on_pytorch = launcher.call, launcher.call_on_pytorch
        self._is_for_cuda = self.target.startswith("nv-")
        inputs = [each for each in self.arguments if each.role != "out"]
        self._first_tensor = next((index for index, each in enumerate(inputs) if each.role != "scalar"), len(inputs))

    def __call__(self, *arguments: Any, out: Any = None, stream: Any = None) -> Any:
        """Runs the program on the arguments' own memory, and returns its output, a tuple of several, or None.

        `arguments` are the function's parameters in order, without its outputs. Those are allocated, unless `out`
        gives one, or a tuple of them all. `stream` is a CUDA stream, or for Xe an OpenCL queue or a `LevelZeroQueue`;
        the call queues its work there and does not wait. Xe without one copies host arrays to its device and back.
        Raises `Error`, before anything runs, if the arguments do not fit.
        """
        if stream is None and (result := self._launch_on_pytorch(arguments, out)) is not NotImplemented:
            return result
        return self._run(arguments, out, stream, None)

    def simulate(self, *arguments: Any, out: Any = None) -> Any:
        """As a call, but on the target's model, which needs no device and is slow. The tensors are the host's."""
        if self.target == "cpu":
            raise Error(f"{self.name} was compiled for cpu, which has no model; call it")
        return self._run(arguments, out, None, run_model)

    def _run(self, arguments: tuple[Any, ...], out: Any, stream: Any, model: Callable[[Path], None] | None) -> Any:
        outputs = [] if out is None else list(out) if isinstance(out, tuple) else [out]
        given = [*arguments, *outputs]
        like = given[self._first_tensor] if self._first_tensor < len(given) else None
        cuda_stream, is_on_host = 0, False
        if self._is_for_cuda and model is None:
            handles = cuda_handles(stream, like)
            cuda_stream = handles[0]
        elif stream is None:
            handles, is_on_host = NO_QUEUE, True
        elif self.target.startswith("xe-"):
            handles = xe_handles(stream)
        else:
            raise Error(f"{self.name} was compiled for {self.target}, which has no streams")

        def allocate(element: str, shape: list[int]) -> object:
            outputs.append(empty(like, element, shape, is_on_host))
            return export(outputs[-1], cuda_stream)

        exported = [export(each, cuda_stream) for each in given]
        self._launch(exported, len(arguments), allocate if out is None else None, handles, model)
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the package, whole or not at all. `load`, C, C++ and `pantile-bench` read it."""
        self._package.save(path)

    def __repr__(self) -> str:
        def spelled(each: Argument) -> str:
            sizes = (
                name if size is None else str(size) for name, size in zip(each.dimensions, each.shape, strict=True)
            )
            return f"{each.role} {each.name}: {each.dtype}" + ("" if each.role == "scalar" else f"[{', '.join(sizes)}]")

        return f"<pantile.Kernel {self.name}({', '.join(map(spelled, self.arguments))}) for {self.target}>"


def load(path: str | os.PathLike[str]) -> Kernel:
    """Reads a package. It takes only the strides that it was compiled for, since it has no source to compile again."""
    return Kernel(_native.load_package(path), None)
