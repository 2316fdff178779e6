"""Runs a command in the test's own process, which saves the half second that a new one takes to start."""

import os
import subprocess
from unittest import mock

from click.testing import CliRunner

from proxy.cli import main
from tests.harness import environment


def run_here(*arguments, stdin=b"", **settings):
    """As `run_command`. Each command also has a test in a new process, where nothing is imported yet."""
    with mock.patch.dict(os.environ, environment(settings), clear=True):
        ran = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    return subprocess.CompletedProcess(arguments, ran.exit_code, ran.stdout_bytes, ran.stderr_bytes)
