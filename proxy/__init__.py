"""The I/O shell."""

__version__ = "0.1.0"
