"""As process 1, the sidecar inherits every orphan that a script leaves, and must collect them."""

import os
import signal
import sys

_FORWARDED = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}


def stay_as_init() -> None:
    """Returns in a child. Waiting for any process in the server itself would take the exit status of its scripts."""
    watched = {signal.SIGCHLD, *_FORWARDED}
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    server = os.fork()
    if server == 0:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
        return
    while True:
        if (received := signal.sigwait(watched)) != signal.SIGCHLD:
            os.kill(server, received)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == server:
                code = os.waitstatus_to_exitcode(ended[1])
                sys.exit(code if code >= 0 else 128 - code)
