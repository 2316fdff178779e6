"""A histogram of seconds. prometheus-client's own takes two locks for each value, and only the event loop adds any."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class Timing:
    """One series of it."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds, self.counts, self.total = bounds, [0] * len(bounds), 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(self.bounds, seconds)] += 1
        self.total += seconds


class Timings(Collector):
    def __init__(self, name: str, text: str, bounds: tuple[float, ...], label: str) -> None:
        self._name, self._text, self._bounds, self._label = name, text, (*bounds, float("inf")), label
        self._series: dict[str, Timing] = {}

    def labels(self, value: str) -> Timing:
        return self._series.setdefault(value, Timing(self._bounds))

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._text, labels=[self._label])
        for value, series in self._series.items():
            buckets = zip(map(floatToGoString, self._bounds), accumulate(series.counts), strict=True)
            family.add_metric([value], list(buckets), series.total)
        yield family
