"""What an operator sees: `metrics`, `logs`, and `recorder`, which feeds both and remembers recent faults.

No label, log line or status holds a payload's values.
"""
