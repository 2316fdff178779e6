"""Learns the shapes of a tool's answers, and notices when they change. It keeps paths and types, and never a value.

- A **place** is one path of a shape, with what has been seen there.
- An answer **deviates** at a place if it lacks a field that used to be there, or has a type that never was.
- **Drift** is a deviation, another format, or a status that says a route is gone, that has come too often to be chance.

      pruning ──▶ routes ──▶ places, formats, statuses ──▶ report
                       data_keys
"""

from shims.shapes.learning.pruning import pruned
from shims.shapes.learning.report import Drift, Report
from shims.shapes.learning.routes import Shapes

__all__ = ["Drift", "Report", "Shapes", "pruned"]
