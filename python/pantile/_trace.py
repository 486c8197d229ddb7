"""A trace as a page in a notebook."""

import html
import os
import tempfile
from pathlib import Path

from . import _programs


class TracePage:
    def __init__(self, page: str) -> None:
        self._page = page

    def _repr_html_(self) -> str:
        # The sandbox keeps the page's script away from the notebook's own.
        page = html.escape(self._page)
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:700px" srcdoc="{page}"></iframe>'


def show(trace: str | os.PathLike[str]) -> object:
    """Returns what a notebook displays as the inspector's page for a trace. Raises `Error` if it cannot be read."""
    with tempfile.TemporaryDirectory(prefix="pantile-") as scratch:
        page = Path(scratch, "trace.html")
        _programs.run("pantile-inspector", [f"--export={page}", os.path.abspath(trace)])
        return TracePage(page.read_text(encoding="utf-8", errors="replace"))
