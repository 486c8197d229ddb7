import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

version: str

def cache_folder() -> str: ...
def load_package(path: str | os.PathLike[str], /) -> Package: ...

class Package:
    def name(self) -> str: ...
    def target(self) -> str: ...
    # Each is a name, a role, an element type and dimensions.
    def arguments(self) -> list[tuple[str, Literal["in", "out", "inout", "scalar"], str, list[str]]]: ...
    # Each is a name, a size, terms, an offset and a divisor. With terms, the size is
    # (sum(extent * factor for extent, factor in terms) + offset) // divisor.
    def extents(self) -> list[tuple[str, int | None, list[tuple[str, int]], int, int]]: ...
    def save(self, path: str | os.PathLike[str], /) -> None: ...

class Launcher:
    def __init__(self, package: Package, recompile: Callable[[str], Package] | None) -> None: ...
    def call(
        self,
        given: list[object],
        input_count: int,
        allocate: Callable[[str, list[int]], object] | None,
        handles: tuple[int, int, int],
        run_model: Callable[[Path], None] | None,
    ) -> None: ...
