"""The code that the tutorial shows is code that the tests run."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


class Manual(unittest.TestCase):
    def test_each_block_is_in_the_examples(self):
        examples = "".join(path.read_text() for path in (ROOT / "examples/tutorial").glob("*.*"))
        for page in ["docs/tutorial.md", "docs/triton-and-cutlass.md"]:
            blocks = blocks_in(page, "(?:cpp|python)")
            self.assertTrue(blocks)
            self.assertEqual([block for block in blocks if block not in examples], [], page)


if __name__ == "__main__":
    unittest.main()
