"""What the Python tests share: running a program in a scratch folder, and checking how it ends."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path


def verdicts_in(report):
    """Each pass that `pantile check` lists, with its verdict."""
    return re.findall(r"^ *\d+ (\S.*?)  +(right|wrong|not checked|reference)", report, re.MULTILINE)


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="pantile-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def call(self, *words, status=0, environment=None):
        """Returns standard output followed by standard error."""
        done = subprocess.run(
            [str(word) for word in words],
            cwd=self.folder,
            env=os.environ | (environment or {}),
            capture_output=True,
            text=True,
            errors="replace",
        )
        self.assertEqual(done.returncode, status, f"{words}\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def pantile(self, line, *words, **options):
        return self.call("pantile", *line.split(), *words, **options)
