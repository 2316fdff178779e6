"""Measures the sidecar from outside."""

import time
from collections import Counter

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import call

REQUESTS = ("qwen_tool_requests_total", "qwen_model_replies_total")
MARK = "SOAK_SIDECAR"  # a variable that every process a script starts inherits, even one that has lost its parent


def _samples(address):
    text = call(address, "GET", "/metrics").body.decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def _total(samples, name):
    return int(sum(sample.value for sample in samples if sample.name == name))


def verdicts(sidecar):
    counted = (sample for sample in _samples(sidecar.address) if sample.name in REQUESTS and sample.value)
    return Counter({(s.name, s.labels.get("tool") or s.labels["api"], s.labels["verdict"]): s.value for s in counted})


def resources(sidecar):
    """What must be the same whenever the sidecar is idle."""
    process, samples = psutil.Process(sidecar.process.pid), _samples(sidecar.address)
    mark = process.environ()[MARK]
    marked = {each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get(MARK) == mark}
    return {
        "descriptors": process.num_fds(),
        "tasks": _total(samples, "qwen_sidecar_tasks"),
        "buffered bytes": _total(samples, "qwen_sidecar_buffered_bytes"),
        "requests in flight": _total(samples, "qwen_sidecar_in_flight"),
        "child processes": len(marked.union(process.children()) - {process}),
    }


def megabytes(sidecar):
    return psutil.Process(sidecar.process.pid).memory_info().rss / 10**6


def watch(address, seconds):
    """Runs in a process of its own, where the load cannot delay it. Returns the probes' times and the open calls."""
    probes, in_flight, end = [], [], time.monotonic() + seconds
    while (asked := time.monotonic()) < end:
        assert call(address, "GET", "/healthz").status == 200
        probes.append(time.monotonic() - asked)
        if len(probes) % 10 == 1:
            in_flight.append(sum(call(address, "GET", "/internal/status").json["in_flight"].values()))
        time.sleep(0.05)
    return probes, in_flight
