"""Builds a kernel function in C++ into a library, which `pantile` loads and calls once to get the kernel's IR."""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import _native
from ._errors import Error
from ._programs import PREFIX

# A qualified name, with any template arguments. Nothing in it can end the expression that it is put into.
FUNCTION = re.compile(r"(?:::)?(?:\w+::)*(?P<name>[A-Za-z_]\w*)(?:<[\w:<>, .+-]*>)?", re.ASCII)

# The library calls the compiler through the builder's virtual functions, and so links nothing of pantile's.
ENTRY = """
#line 1 "<the kernel function>"
#include <pantile/driver/compile.hpp>
#if !defined(__GLIBCXX__) || !_GLIBCXX_USE_CXX11_ABI || defined(_GLIBCXX_DEBUG)
#error pantile: a kernel must be built with libstdc++ and its usual ABI, as the compiler was
#endif
extern "C" [[gnu::visibility("default")]] void pantile_detail_emit(pantile::detail::builder& pantile_builder) {{
  using namespace pantile;
  pantile::detail::active_builder = &pantile_builder;
  pantile::detail::emitter_of({function}, pantile::detail::here())();
}}
"""


def name_of(function: str) -> str:
    found = FUNCTION.fullmatch(function)
    if found is None:
        raise Error(f"{function!r} cannot name a kernel function; write it as 'scale' or 'layers::linear<f16>'")
    return found["name"]


def compiler() -> list[str]:
    words = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(words[0]) is None:
        raise Error(
            f"a kernel in C++ needs a compiler, and {words[0]} was not found; install g++ 12 or later, or set CXX"
        )
    return words


def run_compiler(words: Sequence[str], text: bytes) -> bytes:
    done = subprocess.run(words, input=text, capture_output=True)
    if done.returncode != 0:
        raise Error(f"{words[0]} refused the kernel:\n{os.fsdecode(done.stderr).rstrip()}")
    return done.stdout


def read_entry(path: Path) -> bytes | None:
    """An entry is a library and then its hash. One that is missing or damaged is a miss."""
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    library = entry[: -hashlib.sha256().digest_size]
    return library if entry == library + hashlib.sha256(library).digest() else None


def write_entry(path: Path, library: bytes) -> None:
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "entry")
            draft.write_bytes(library + hashlib.sha256(library).digest())
            draft.replace(path)


def build_library(
    source: str | os.PathLike[str], function: str, include_dirs: Sequence[str | os.PathLike[str]]
) -> bytes:
    """`source` is C++ text, or the path of a header. `function` has passed `name_of`."""
    words = [*compiler(), "-std=c++20", "-DFMT_HEADER_ONLY", "-fPIC", "-fvisibility=hidden"]
    words += ["-I", str(PREFIX / "include"), "-isystem", str(PREFIX / "third_party")]
    for folder in include_dirs:
        words += ["-I", os.path.abspath(folder)]
    text = ENTRY.format(function=function)
    if isinstance(source, str):
        text = '#line 1 "<source>"\n' + source.removeprefix("\ufeff") + "\n" + text
    else:
        words += ["-include", os.path.abspath(source)]
    words += ["-x", "c++", "-"]
    code = text.encode(errors="surrogateescape")

    entry = None
    if folder := _native.cache_folder():
        # The preprocessor's output covers every header. The prefix has the compiler's cache prune this file too.
        key = hashlib.sha256(repr((words, run_compiler([*words, "-E"], code))).encode())
        entry = Path(folder, f"llvmcache-library-{key.hexdigest()}")
        if (library := read_entry(entry)) is not None:
            return library
    with tempfile.TemporaryDirectory(prefix="pantile-") as scratch:
        output = Path(scratch, "kernel.so")
        run_compiler([*words, "-shared", "-s", "-Wl,--no-undefined", "-o", str(output)], code)
        library = output.read_bytes()
    if entry is not None:
        write_entry(entry, library)
    return library
