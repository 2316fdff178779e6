"""A pod's life: `readiness` when it starts, `drain` when it ends, and `init` for running as process 1."""
