"""Every metric. Series are made and bound at start-up: `rate()` would miss the first error of one made on demand."""

import functools
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from proxy import __version__
from proxy.settings import Settings
from shims.apis import APIS
from shims.faults import ModelReason, Origin, Reason, ToolReason, Verdict

UNJUDGED = "unjudged"  # the verdict label of a reply whose request could not be parsed

_TOOL_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30)
_MODEL_SECONDS = (0.1, 0.5, 2, 5, 15, 60, 180, 600)
_OVERHEAD_SECONDS = (0.00005, 0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 1)


class Metrics:
    def __init__(self, settings: Settings) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter, gauge, histogram = self._counter, self._gauge, self._histogram
        self.requests = counter("tool_requests", "Tool calls, by what became of them.", "tool", "verdict")
        self.tool_faults = {
            Verdict.INVALID: counter("tool_parse_errors", "Tool output that was not deliverable.", "tool", "reason"),
            Verdict.REPAIRED: counter("tool_repairs", "Payloads that were repaired or lost a field.", "tool", "reason"),
            Verdict.FAILED: counter("tool_upstream_errors", "Calls that got no usable answer.", "tool", "reason"),
        }
        directions = ("from_format", "to_format", "from_version", "to_version")
        self.translations = counter("tool_translations", "Payloads that were delivered.", "tool", *directions)
        self.retries = counter("tool_retries", "Calls sent again to an idempotent tool.", "tool")
        self.skew = gauge("tool_version_skew", "1 if the tool last wrote a version other than the pod's.", "tool")
        self.tool_duration = histogram("tool_duration_seconds", "Time to answer a tool call.", _TOOL_SECONDS, "tool")
        self.replies = counter("model_replies", "Model replies, by verdict.", "api", "verdict")
        self.model_faults = counter("model_faults", "Replies that had each fault.", "reason", "origin")
        self.model_duration = histogram("model_duration_seconds", "Time to a reply's end.", _MODEL_SECONDS, "api")
        self.overhead = histogram(
            "sidecar_overhead_seconds", "Time spent translating or judging.", _OVERHEAD_SECONDS, "hop"
        )
        self.in_flight = gauge("sidecar_in_flight", "Requests under way.", "hop")
        build = gauge(
            "sidecar_build_info", "What this pod runs and reads.", "version", "output_format", "schema_version"
        )
        build.labels(__version__, settings.output_format, settings.schema_version).set(1)

    def watch(self, name: str, text: str, value: Callable[[], float]) -> None:
        """A gauge that is read when it is scraped."""
        self._gauge(name, text).set_function(value)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"qwen_{name}", text, labels, registry=self.registry)

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"qwen_{name}", text, labels, registry=self.registry)

    def _histogram(self, name: str, text: str, buckets: tuple[float, ...], label: str) -> Histogram:
        return Histogram(f"qwen_{name}", text, (label,), registry=self.registry, buckets=buckets)


class ToolSeries:
    def __init__(self, metrics: Metrics, tool: str) -> None:
        self.requests = {verdict: metrics.requests.labels(tool, verdict) for verdict in Verdict}
        self.faults: dict[Reason, Counter] = {
            reason: metrics.tool_faults[reason.verdict].labels(tool, reason.code)
            for reason in ToolReason
            if reason.origin is not Origin.CLIENT
        }
        self.retries = metrics.retries.labels(tool)
        self.skew = metrics.skew.labels(tool)
        self.duration = metrics.tool_duration.labels(tool)
        self.overhead = metrics.overhead.labels("tool")
        self.translations = functools.cache(functools.partial(metrics.translations.labels, tool))


class ModelSeries:
    def __init__(self, metrics: Metrics) -> None:
        names = [api.name for api in APIS.values()]
        self.replies = {
            (api, word): metrics.replies.labels(api, word) for api in names for word in (*Verdict, UNJUDGED)
        }
        self.faults: dict[Reason, Counter] = {
            reason: metrics.model_faults.labels(reason.code, reason.origin) for reason in ModelReason
        }
        self.duration = {api: metrics.model_duration.labels(api) for api in names}
        self.overhead = metrics.overhead.labels("model")
