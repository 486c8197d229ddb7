"""Drives the inspector in a real window under Xvfb. What it shows is read from its --transcript."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

from programs import ProgramTest

SAMPLES = Path(__file__).resolve().parent / "samples"
PATIENCE = 60


class DesktopTest(ProgramTest):
    @classmethod
    def setUpClass(cls):
        server = subprocess.Popen(
            ["Xvfb", "-displayfd", "1", "-screen", "0", "1600x900x24", "-nolisten", "tcp", "-noreset"],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        cls.addClassCleanup(server.communicate)
        cls.addClassCleanup(server.terminate)
        cls.display = {"DISPLAY": ":" + server.stdout.readline().strip(), "LP_NUM_THREADS": "0"}

    def start(self, *words, stdin=None):
        self.transcript = self.folder / "transcript.json"
        self.transcript.unlink(missing_ok=True)
        self.program = subprocess.Popen(
            ["pantile-inspector", "--transcript", self.transcript, *map(str, words)],
            cwd=self.folder,
            env=os.environ | self.display | {"HOME": str(self.folder), "XDG_CONFIG_HOME": ""},
            stdin=stdin,
        )
        self.addCleanup(self.program.wait)
        self.addCleanup(self.program.kill)
        self.until(lambda: self.state()["frames"] > 0, "a first frame")
        self.window = self.xdotool("search", "--name", "pantile inspector").split()[-1]
        self.xdotool("mousemove", 700, 3, "windowfocus", "--sync", self.window)

    @contextlib.contextmanager
    def slow_frames(self):
        """Keeps pausing the inspector, as a busy machine does."""
        is_over = threading.Event()

        def pause():
            while not is_over.wait(0.05):
                self.program.send_signal(signal.SIGSTOP)
                time.sleep(0.3)
                self.program.send_signal(signal.SIGCONT)

        thread = threading.Thread(target=pause)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()

    def quit(self):
        self.xdotool("key", "ctrl+q")
        self.assertEqual(self.program.wait(PATIENCE), 0)

    def state(self):
        self.assertIsNone(self.program.poll(), "the inspector has ended")
        if not self.transcript.exists():
            return {"frames": 0, "texts": [], "busy": True}
        return json.loads(self.transcript.read_text())

    def texts(self):
        return [entry[0] for entry in self.state()["texts"]]

    def until(self, holds, what):
        deadline = time.monotonic() + PATIENCE
        while not (found := holds()):
            if time.monotonic() > deadline:
                self.fail(f"waited in vain for {what}; the window shows:\n" + "\n".join(self.texts()))
            time.sleep(0.01)
        return found

    def see(self, words, exact=False):
        """Waits for text that holds `words`, and returns it with its left, top, right and bottom."""

        def find():
            matches = [each for each in self.state()["texts"] if words in each[0]]
            return next((each for each in matches if each[0] == words), None if exact or not matches else matches[0])

        return self.until(find, repr(words))

    def see_pass(self, name):
        """Waits for the IR after a pass of that name, wherever it stands in the pipeline, and returns its number."""
        title = re.compile(rf"after (\d+) {re.escape(name)}")
        return int(self.until(lambda: next(filter(None, map(title.fullmatch, self.texts())), None), name)[1])

    def miss(self, words):
        self.until(lambda: not any(words in each for each in self.texts()), f"{words!r} to go")

    def xdotool(self, *words):
        return self.call("xdotool", *words, environment=self.display)

    def act(self, *words):
        """Returns once the window has drawn what followed."""
        frames = self.state()["frames"]
        self.xdotool(*words)
        self.until(lambda: self.state()["frames"] > frames, f"a frame after {words}")

    def press(self, *keys):
        self.act("key", *keys)

    def type(self, words):
        self.act("type", "--", words)

    def point_at(self, x, y):
        self.act("mousemove", round(x) + 1, round(y) + 1, "mousemove", round(x), round(y))

    def click_at(self, x, y):
        self.point_at(x, y)
        self.act("click", 1)

    def click(self, words, part=None):
        """On the start of `words`, or of `part` of them."""
        whole, left, top, right, bottom = self.see(words)
        column = whole.index(words) + words.index(part or words) + 0.6
        self.click_at(left + min((right - left) / len(whole), 9) * column, (top + bottom) / 2)

    def fill_in(self, field, words):
        self.click(field)
        self.type(words)
        self.press("Return")
