"""The command line in a real pseudo-terminal, with its screen emulated."""

import time

import pexpect
import pyte

from tests.support.running import COMMAND, environment

COLUMNS, ROWS = 80, 40
PATIENCE_S = 90


class Terminal:
    def __init__(self, folder, *words):
        env = environment(folder, TERM="xterm-256color", LC_ALL="C.UTF-8")
        env = {name: value for name, value in env.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
        arguments = [*COMMAND[1:], *map(str, words)]
        self.child = pexpect.spawn(COMMAND[0], arguments, env=env, cwd=folder, dimensions=(ROWS, COLUMNS))
        self.child.delaybeforesend = None
        self.raw = b""
        self._screen = pyte.HistoryScreen(COLUMNS, ROWS, history=10_000)
        self._screen.write_process_input = self.child.send  # answers questions about the cursor
        self._stream = pyte.ByteStream(self._screen)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.close(force=True)

    @property
    def lines(self):
        """All that has scrolled by, and then the screen."""
        gone = ["".join(row[x].data for x in range(COLUMNS)) for row in self._screen.history.top]
        return "\n".join(line.rstrip() for line in gone + self._screen.display).rstrip().split("\n")

    @property
    def text(self):
        """Without the line breaks that wrapping made."""
        return " ".join(" ".join(self.lines).split())

    @property
    def prompt(self):
        return self._screen.display[self._screen.cursor.y].rstrip()

    @property
    def status(self):
        return next((line for line in reversed(self.lines) if line.startswith("── ")), "")

    def is_bold(self, word):
        y, line = next((y, line) for y, line in enumerate(self._screen.display) if word in line)
        return self._screen.buffer[y][line.index(word)].bold

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "\n".join(["It never came:", *self.lines])
            assert self._read() or condition(), "\n".join(["It ended first:", *self.lines])

    def sees(self, words, times=1):
        self.until(lambda: self.text.count(words) >= times)

    def idle(self):
        self.until(lambda: self.prompt == ">" and not any(line.startswith("▶") for line in self.lines))

    def pause(self, seconds):
        deadline = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > deadline)

    def type(self, keys):
        self.child.send(keys.encode())

    def enter(self, line, then=None):
        """Send a line, and wait for words that it brings."""
        before = self.text.count(then or f"> {line}")
        self.type(line + "\r")
        self.sees(then or f"> {line}", before + 1)

    def exit_status(self):
        self.until(lambda: self.child.flag_eof)
        return self.child.wait()

    def _read(self):
        """Until the output pauses, so that no half-drawn screen is judged. False at its end."""
        try:
            for _ in range(50):
                data = self.child.read_nonblocking(65536, 0.05)
                self.raw += data
                self._stream.feed(data)
        except pexpect.TIMEOUT:
            pass
        except pexpect.EOF:
            return False
        return True
