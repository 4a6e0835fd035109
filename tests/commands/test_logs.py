import json
import os
import pty
import subprocess
import sys

PROGRAM = r"""
import logging
from dispatcher.logs import configure_logging, log_event
configure_logging()
log_event(logging.INFO, "greeted", name="\x1b[2Jred\nforged", odd="\ud800")
log_event(logging.DEBUG, "unseen")
"""


def test_logs_are_json_lines_when_not_on_a_terminal():
    (line,) = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True
    ).stderr.splitlines()

    record = json.loads(line)
    assert (record["level"], record["event"], record["odd"]) == ("info", "greeted", "\\ud800")


def test_logs_on_a_terminal_are_readable_and_keep_users_text_as_text():
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", PROGRAM], stderr=theirs, check=True)
    (line,) = os.read(ours, 4096).decode().splitlines()
    os.close(ours)
    os.close(theirs)

    assert "greeted" in line
    assert "name=\\x1b[2Jred\\nforged" in line
