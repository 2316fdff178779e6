"""A pod's life: `tuning` and `readiness` at its start, `drain` at its end, and `init` for being process 1."""
