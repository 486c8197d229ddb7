"""The programs that the package holds: their entry points, and running the compiler."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ._errors import Error, InternalError

# Not resolved: in a build tree this file is a link into the sources.
PREFIX = Path(__file__).absolute().parent
REFUSED = 2


def run(program: str, words: Sequence[str]) -> None:
    """Raises what the program reports, with the same message."""
    try:
        done = subprocess.run([PREFIX / "bin" / program, *words], stdin=subprocess.DEVNULL, capture_output=True)
    except (OSError, ValueError) as problem:
        raise Error(f"cannot start {program}: {problem}") from None
    if done.returncode == 0:
        return
    kind, label = (Error, "error") if done.returncode == REFUSED else (InternalError, "internal error")
    report = os.fsdecode(done.stderr).strip()
    message = report.partition(f"{program}: {label}: ")[2] or report
    raise kind(message or f"{program} ended with status {done.returncode}")


def become(program: str) -> NoReturn:
    path = PREFIX / "bin" / program
    try:
        os.execv(path, [str(path), *sys.argv[1:]])
    except OSError as problem:
        print(f"{program}: error: cannot start {path}: {problem.strerror}", file=sys.stderr)
        sys.exit(REFUSED)


def pantile() -> NoReturn:
    become("pantile")


def bench() -> NoReturn:
    become("pantile-bench")


def inspector() -> NoReturn:
    become("pantile-inspector")
