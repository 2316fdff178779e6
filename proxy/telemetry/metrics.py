"""Every metric. Series are made and bound at start-up: `rate()` would miss the first error of one made on demand."""

import collections
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics
from prometheus_client.registry import Collector

from proxy import __version__
from proxy.settings import Settings
from proxy.telemetry.outcome import UNJUDGED, Direction, Outcome
from proxy.telemetry.tallies import Counts, Timings
from shims.apis import APIS
from shims.faults import Fault, ModelReason, Origin, Reason, ToolReason, Verdict

_TOOL_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30)
_MODEL_SECONDS = (0.1, 0.5, 2, 5, 15, 60, 180, 600)
_OVERHEAD_SECONDS = (0.00005, 0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 1)
_DRIFT_KINDS = ("missing", "retyped", "status", "list")


class Metrics:
    def __init__(self, settings: Settings) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter, counts, gauge, histogram = self._counter, self._counts, self._gauge, self._histogram
        self.requests = counts("tool_requests", "Tool calls, by what became of them.", "tool", "verdict")
        self.tool_faults = {
            Verdict.INVALID: counter("tool_parse_errors", "Tool output that was not deliverable.", "tool", "reason"),
            Verdict.REPAIRED: counter("tool_repairs", "Payloads that were repaired or lost a field.", "tool", "reason"),
            Verdict.FAILED: counter("tool_upstream_errors", "Calls that got no usable answer.", "tool", "reason"),
        }
        self.translations = counts("tool_translations", "Payloads that were delivered.", "tool", *Direction._fields)
        self.retries = counter("tool_retries", "Calls sent again to an idempotent tool.", "tool")
        self.shape_changes = counter(
            "tool_shape_changes", "Changes in a tool's fields, routes or list.", "tool", "kind"
        )
        self.skew = gauge("tool_version_skew", "1 if the tool last wrote a version other than the pod's.", "tool")
        self.tool_duration = histogram("tool_duration_seconds", "Time to answer a tool call.", _TOOL_SECONDS, "tool")
        self.replies = counts("model_replies", "Model replies, by verdict.", "api", "verdict")
        self.model_faults = counter("model_faults", "Replies that had each fault.", "reason", "origin")
        self.retry_tokens = counter("model_retry_tokens", "Tokens of attempts that were put to the model again.")
        self.model_raw = counter("model_raw", "Replies whose raw text was asked for, by whether it came.", "result")
        self.model_duration = histogram("model_duration_seconds", "Time to a reply's end.", _MODEL_SECONDS, "api")
        self.overhead = histogram(
            "sidecar_overhead_seconds", "Time spent translating or judging.", _OVERHEAD_SECONDS, "hop"
        )
        self.in_flight = gauge("sidecar_in_flight", "Requests under way.", "hop")
        reloads = counter("sidecar_contract_reloads", "Times that changed contract files were read.", "result")
        self.contract_reloads = {result: reloads.labels(result) for result in ("ok", "failed")}
        self.contract_refused = gauge("sidecar_contract_refused", "1 while the contract files on disk are refused.")
        self.contract_info = gauge("sidecar_contract_info", "The contract that is in force.", "tool", "digest")
        build = gauge(
            "sidecar_build_info", "What this pod runs and reads.", "version", "output_format", "schema_version"
        )
        build.labels(__version__, settings.output_format, settings.schema_version).set(1)

    def watch(self, name: str, text: str, value: Callable[[], float]) -> None:
        """A gauge that is read when it is scraped."""
        self._gauge(name, text).set_function(value)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"qwen_{name}", text, labels, registry=self.registry)

    def _counts(self, name: str, text: str, *labels: str) -> Counts:
        self.registry.register(counts := Counts(f"qwen_{name}", text, labels))
        return counts

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"qwen_{name}", text, labels, registry=self.registry)

    def _histogram(self, name: str, text: str, bounds: tuple[float, ...], label: str) -> Timings:
        self.registry.register(timings := Timings(f"qwen_{name}", text, bounds, label))
        return timings


def totals(*metrics: Collector, by: str, of: str = "") -> dict[str, dict[str, int]]:
    """For each value of the label `of`, the sums by the label `by` that are not zero. An absent label is ""."""
    sums: dict[str, dict[str, int]] = collections.defaultdict(collections.Counter)
    samples = (sample for metric in metrics for family in metric.collect() for sample in family.samples)
    for sample in samples:
        if sample.value:
            sums[sample.labels.get(of, "")][sample.labels.get(by, "")] += int(sample.value)
    return sums


class ToolSeries:
    def __init__(self, metrics: Metrics, tool: str) -> None:
        self.retries = metrics.retries.labels(tool)
        self.skew = metrics.skew.labels(tool)
        self.shape_changes = {kind: metrics.shape_changes.labels(tool, kind) for kind in _DRIFT_KINDS}
        self._tool = tool
        self._requests, self._translations = metrics.requests.by_labels, metrics.translations.by_labels
        self._requests.update({(tool, verdict): 0 for verdict in Verdict})
        self._faults: dict[Reason, Counter] = {
            reason: metrics.tool_faults[reason.verdict].labels(tool, reason.code)
            for reason in ToolReason
            if reason.origin is not Origin.CLIENT
        }
        self._duration = metrics.tool_duration.labels(tool)
        self._overhead = metrics.overhead.labels("tool")

    def count(self, outcome: Outcome) -> None:
        self._requests[self._tool, outcome.verdict] += 1
        self._duration.observe(outcome.seconds)
        if outcome.overhead is not None:
            self._overhead.observe(outcome.overhead)
        if outcome.direction:
            self._translations[self._tool, *outcome.direction] += 1

    def count_fault(self, fault: Fault) -> None:
        if fault.reason in self._faults:
            self._faults[fault.reason].inc()


class ModelSeries:
    def __init__(self, metrics: Metrics) -> None:
        names = [api.name for api in APIS.values()]
        self.retry_tokens = metrics.retry_tokens
        self.raw = {result: metrics.model_raw.labels(result) for result in ("read", "unavailable")}
        self._replies = metrics.replies.by_labels
        self._replies.update({(api, word): 0 for api in names for word in (*Verdict, UNJUDGED)})
        self._faults = metrics.model_faults
        for reason in ModelReason:
            self._faults.labels(reason.code, reason.origin)
        self._duration = {api: metrics.model_duration.labels(api) for api in names}
        self._overhead = metrics.overhead.labels("model")

    def count(self, outcome: Outcome) -> None:
        self._replies[outcome.name, outcome.verdict] += 1
        self._duration[outcome.name].observe(outcome.seconds)
        if outcome.overhead is not None:
            self._overhead.observe(outcome.overhead)

    def count_fault(self, fault: Fault) -> None:
        self._faults.labels(fault.reason.code, fault.origin).inc()
