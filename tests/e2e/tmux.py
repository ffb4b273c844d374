"""A real terminal, with a tmux server of the test's own."""

import shlex

from harness import execute, until


class Tmux:
    def __init__(self, folder, columns=80, rows=24):
        self.command = ["tmux", "-u", "-f", "/dev/null", "-S", folder / "tmux"]
        self("new-session", "-d", "-x", columns, "-y", rows, "-c", folder,
             "env", "PS1=$ ", "LANG=C.UTF-8", "LC_ALL=", "NO_COLOR=", "bash", "--norc")
        self("set", "-g", "status", "off")
        self.resize(columns, rows)
        self.shows("$")

    def __call__(self, *arguments):
        return execute(*self.command, *arguments).stdout

    def run(self, *words):
        self("send-keys", "-l", shlex.join(map(str, words)) + "; echo ended $?\n")

    def press(self, *keys):
        self("send-keys", *keys)

    def resize(self, columns, rows):
        self("resize-window", "-x", columns, "-y", rows)

    def screen(self, *flags):
        return self("capture-pane", "-p", *flags)

    def shows(self, *texts, without=()):
        def check():
            self.last = self.screen()
            return (all(text in self.last for text in texts)
                    and not any(text in self.last for text in without))

        try:
            until(check, texts)
        finally:
            print(self.last)
        return self.last

    def cursor_line(self):
        return next(line for line in self.screen().splitlines() if line.startswith(">"))

    def go_to(self, text):
        """Filters for a row, and goes into the last that is left."""
        self.press("/", text, "Enter", "End")
        until(lambda: text in self.cursor_line(), text)
        self.press("Enter")
