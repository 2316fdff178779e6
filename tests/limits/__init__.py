"""Input at and past each limit, given to a real sidecar with default settings, which must stay under 512 MiB.

Tests assert on answers and on memory. Times depend on the machine, so they are only printed.
"""
