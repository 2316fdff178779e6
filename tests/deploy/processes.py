"""Outside programs, run so that a failure shows their output and none outlives its test."""

import contextlib
import os
import signal
import subprocess


def output_of(*command, **options):
    """Runs a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


@contextlib.contextmanager
def running(*command, **options):
    """Starts a command, and at the end kills it with whatever it started."""
    with subprocess.Popen(list(map(str, command)), process_group=0, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def server(*command, log, ready, **options):
    """Like `running`, but first waits for `ready()`, which may raise OSError while nothing listens."""
    with log.open("w") as sink, running(*command, stdout=sink, stderr=sink, **options) as process:
        for _ in range(600):
            with contextlib.suppress(OSError):
                if ready():
                    break
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
            assert process.returncode is None, f"{command[0]} ended:\n{log.read_text()[-4000:]}"
        else:
            raise AssertionError(f"{command[0]} never became ready:\n{log.read_text()[-4000:]}")
        yield process
