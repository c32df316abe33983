"""The fenced blocks of the manual's pages: running them, and comparing what they show."""

import contextlib
import io
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
ELLIPSIS = "..."
"""A line of this in a block stands for any number of lines that are not shown."""

_FENCE = re.compile(r"^ *```(\w*) ?(\S*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
_NUMBER = re.compile(r"(?<![\w-])(-?\d+(?:\.\d+)?)(?![\w-])")  # Not part of an id or a date.
_RELATIVE_TOLERANCE = 0.002
"""Beyond the rounding of the last digit shown, for the arithmetic of another machine."""
_END_OF_BLOCK = "<end of block>"
_INTERPRETERS = {
    "python": ([sys.executable], f"print('{_END_OF_BLOCK}')\n"),
    "bash": (["bash", "-eo", "pipefail"], f"echo '{_END_OF_BLOCK}'\n"),
}


@dataclass(frozen=True)
class Block:
    """A fenced block. `file` is the name after its language, if it shows rows of a file."""

    language: str
    file: str
    text: str


def read_blocks(page):
    return [Block(*found) for found in _FENCE.findall(page.read_text())]


def run_blocks(blocks, server, folder):
    """What each block prints, by its index. Those of one language run as one program."""
    (folder / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "SPARSETD_URL": server.url}
    printed = {}
    for language, (command, mark_end) in _INTERPRETERS.items():
        indices = [at for at, block in enumerate(blocks) if block.language == language]
        code = "".join(blocks[at].text + mark_end for at in indices)
        code = code.replace("127.0.0.1:8000", server.url)
        output = subprocess.check_output([*command, "-c", code], cwd=folder, text=True, env=env)
        printed.update(zip(indices, output.split(_END_OF_BLOCK)[:-1], strict=True))
    return printed


def run_guide(name):
    """The variables that a guide's Python blocks leave behind, when run in this process."""
    blocks = read_blocks(ROOT / "docs" / "guides" / f"{name}.md")
    variables = {}
    with contextlib.chdir(ROOT), contextlib.redirect_stdout(io.StringIO()):
        exec("".join(block.text for block in blocks if block.language == "python"), variables)
    return variables


def shows(shown, actual):
    """Whether `shown` is the text `actual`, but for its ellipses and the rounding of numbers."""
    lines = actual.strip().splitlines()
    starts = {0}  # Where in `lines` the next shown line may be.
    for line in shown.strip().splitlines():
        if line == ELLIPSIS:
            starts = set(range(min(starts), len(lines) + 1))
        else:
            starts = {at + 1 for at in starts if at < len(lines) and _same_line(line, lines[at])}
        if not starts:
            return False
    return len(lines) in starts


def _same_line(shown, actual):
    shown_parts = _NUMBER.split(shown)
    actual_parts = _NUMBER.split(actual)
    same_words = shown_parts[::2] == actual_parts[::2]
    same_numbers = map(_same_number, shown_parts[1::2], actual_parts[1::2], strict=True)
    return same_words and all(same_numbers)


def _same_number(shown, actual):
    last_digit = 10 ** -len(shown.partition(".")[2])
    tolerance = last_digit / 2 + _RELATIVE_TOLERANCE * abs(float(actual))
    return abs(float(shown) - float(actual)) <= tolerance
