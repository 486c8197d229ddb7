"""Compiles by running `pantile`, which keeps LLVM out of this process and has the cache behind it."""

import operator
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import _cpp, _native, _programs
from ._errors import Error
from ._kernel import Kernel
from ._tensors import element_named

FilePath = str | os.PathLike[str]
Shape = Mapping[str, int | None]


def flags(**values: object) -> list[str]:
    """Each value is joined to its flag, so that none can be taken for another flag."""
    words = []
    for name, value in values.items():
        if value:
            words.append("--" + name.replace("_", "-") + ("" if value is True else f"={value}"))
    return words


def shape_text(shape: Shape | None) -> str:
    if shape is not None and not isinstance(shape, Mapping):
        raise Error(
            f"shape is {shape!r}; give it as {{'M': None, 'N': 512}}, where None is a size that each call gives"
        )
    entries = []
    for name, size in (shape or {}).items():
        if not isinstance(name, str) or not name.isidentifier():
            raise Error(f"{name!r} cannot name a dimension: use an identifier of at most 23 characters")
        if size is not None and not hasattr(size, "__index__"):
            raise Error(f"the size of {name} is {size!r}; it must be a whole number, or None if each call gives it")
        entries.append(f"{name}={'dynamic' if size is None else operator.index(size)}")
    return ",".join(entries)


def build(words: Sequence[str], source: str | bytes) -> _native.Package:
    """`source` is a kernel as the command line takes it, or a library from `_cpp`."""
    with tempfile.TemporaryDirectory(prefix="pantile-") as scratch:
        command, output = "compile", Path(scratch, "package")
        if isinstance(source, bytes):
            library = Path(scratch, "kernel.so")
            library.write_bytes(source)
            command, source = "detail-compile-library", str(library)
        _programs.run("pantile", [command, *words, f"--output={output}", "--", source])
        return _native.load_package(output)


def version_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def kernel_of(words: list[str], source: str | bytes, trace: FilePath | None) -> Kernel:
    file = source if isinstance(source, str) and os.path.isabs(source) else None
    version = file and version_of(file)

    def recompile(strides: str) -> _native.Package:
        if file and version_of(file) != version:
            raise Error(f"{file} has changed since it was compiled, and new strides need it; compile it again")
        return build([*words, *flags(strides=strides)], source)

    return Kernel(build([*words, *flags(trace=trace and os.fspath(trace))], source), recompile)


def compile(
    kernel: FilePath,
    *,
    target: str = "cpu",
    shape: Shape | None = None,
    dtype: object = None,
    entry: str | None = None,
    schedule: str | None = None,
    fast_math: bool = False,
    trace: FilePath | None = None,
) -> Kernel:
    """Compiles a stock kernel, given by its name, or a linalg file, given by its path.

    `shape` gives extents by name; one that is None is taken from the tensors of each call. `dtype` is a stock kernel's
    element type, and `entry` a file's function. The rest are as on the command line. Raises `Error`.
    """
    is_name = isinstance(kernel, str) and kernel.isidentifier()
    words = flags(
        target=target,
        shape=shape_text(shape),
        type=dtype is not None and element_named(dtype),
        entry=entry,
        schedule=schedule,
        fast_math=bool(fast_math),
    )
    return kernel_of(words, str(kernel) if is_name else os.path.abspath(kernel), trace)


def compile_cpp(
    source: FilePath,
    function: str,
    *,
    target: str = "cpu",
    shape: Shape | None = None,
    argument_names: Sequence[str] = (),
    include_dirs: Sequence[FilePath] = (),
    schedule: str | None = None,
    fast_math: bool = False,
    trace: FilePath | None = None,
) -> Kernel:
    """Compiles a kernel function, such as "linear<f16>", with the C++ compiler that CXX names, or else with c++.

    `source` is C++ text if it is a `str`, and a header if it is a `pathlib.Path`. `shape` gives every dimension that
    is not derived, and `argument_names` are for messages. The rest are as for `compile`. Raises `Error`.
    """
    for name, given in {"argument_names": argument_names, "include_dirs": include_dirs}.items():
        if isinstance(given, str | os.PathLike):
            raise Error(f"{name} is {given!r}; it must be a list")
    for name in argument_names:
        if not name.isidentifier():
            raise Error(f"{name!r} cannot name an argument: use letters, digits and _")
    words = flags(
        name=_cpp.name_of(function),
        target=target,
        shape=shape_text(shape),
        schedule=schedule,
        fast_math=bool(fast_math),
    )
    words += [f"--argument={name}" for name in argument_names]
    return kernel_of(words, _cpp.build_library(source, function, include_dirs), trace)
