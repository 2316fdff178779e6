"""The metrics that every call adds to. Only the event loop writes them, so they need none of the usual locks."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class Counts(Collector):
    """A counter. `by_labels` has the value of each of its series."""

    def __init__(self, name: str, text: str, labels: tuple[str, ...]) -> None:
        self._name, self._text, self._labels = name, text, labels
        self.by_labels = Counter[tuple[str, ...]]()

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(self._name, self._text, labels=self._labels)
        for labels, count in self.by_labels.items():
            family.add_metric(list(map(str, labels)), count)
        yield family


class Timing:
    """One series of a histogram."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds, self.counts, self.total = bounds, [0] * len(bounds), 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(self.bounds, seconds)] += 1
        self.total += seconds


class Timings(Collector):
    """A histogram of seconds."""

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
