"""The I/O shell around `shims`, on aiohttp and uvloop. It is the `qwen-sidecar` command, and has no Python API.

settings    the environment, as typed values
server      the listeners and the life of the process; `routes` says what each listener serves
http        what both hops need to be a correct HTTP proxy
tools       the tool hop: model server to tool
model       the model hop: agent to model server
lifecycle   draining, readiness, and being process 1
telemetry   metrics, logs and recent faults
commands    the command line; `demo` holds the demo's tools and readers
"""

__all__ = ["__version__"]

__version__ = "0.1.0"
