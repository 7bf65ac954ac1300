"""A terminal of its own, in which a test types to an interactive program."""

import shlex
import subprocess
import tempfile
import time

from support.tools import wait_for

_ENDED = "the program exited with "


class Terminal:
    def __init__(self, argv, cwd, environment, log):
        self._argv, self._cwd, self._environment, self._log = argv, cwd, environment, log

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        variables = [
            f"{name}={value}" for name, value in (self._environment | {"TERM": "xterm-256color"}).items()
        ]
        command = shlex.join(["env", "-i", *variables, *self._argv])
        script = f'{command}; echo "{_ENDED}$?."; sleep 600'
        self._tmux("new-session", "-d", "-x", "160", "-y", "60", "-c", self._cwd, "sh", "-c", script)
        return self

    def __exit__(self, *_):
        self._log.write_text(self._tmux("capture-pane", "-p", "-S", "-500"))
        self._tmux("kill-server")
        self._folder.cleanup()

    def screen(self):
        return self._tmux("capture-pane", "-p")

    def has_ended(self):
        return self._shows(_ENDED)

    def wait_for(self, text):
        wait_for(lambda: self._shows(text), 90)
        self.settle(1, times=3)

    def _shows(self, text):
        time.sleep(0.5)  # each look starts a process
        screen = self.screen()
        return text in screen or _ENDED in screen

    def settle(self, seconds=3, times=20):
        """Waits until the screen stands still: a program that is still drawing may drop keys."""
        before = None
        for _ in range(times):
            if before == (before := self.screen()):
                return
            time.sleep(seconds)

    def enter(self, text, submit=("Enter",)):
        self._tmux("send-keys", "-l", text)
        self.settle(1, times=3)  # an Enter right behind the text would count as part of a paste
        self.press(*submit)

    def press(self, *keys):
        self._tmux("send-keys", *keys)
        time.sleep(0.5)  # keys that follow too soon are read as one sequence

    def exit_code(self):
        self.settle()
        self._tmux("send-keys", "Enter")  # a menu of completions may have taken the first
        wait_for(self.has_ended, 120)
        return int(self.screen().rpartition(_ENDED)[2].partition(".")[0])

    def _tmux(self, *words):
        tmux = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/socket"]
        return subprocess.check_output([*tmux, *words], text=True)
