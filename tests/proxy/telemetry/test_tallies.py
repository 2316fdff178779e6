from prometheus_client import Histogram

from proxy.telemetry.tallies import Timings


def test_a_histogram_has_the_samples_that_the_librarys_own_would():
    bounds = (0.00005, 0.1, 1, 600)
    ours, theirs = Timings("t", "", bounds, "tool"), Histogram("t", "", ["tool"], registry=None, buckets=bounds)
    for histogram in (ours, theirs):
        histogram.labels("idle")
        for seconds in (0, 0.1, 0.11, 1, 601):
            histogram.labels("busy").observe(seconds)

    def samples(histogram):
        [family] = histogram.collect()
        return [each[:3] for each in family.samples if not each.name.endswith("_created")]

    assert samples(ours) == samples(theirs)
