SOAK_SECONDS ?= 600

soak: .venv/.dev ## Keep 1,000 calls open amid faults for SOAK_SECONDS, and check that nothing is lost or leaks (Linux)
	SOAK_SECONDS=$(SOAK_SECONDS) $(BIN)/pytest -q -s --timeout $$(($(SOAK_SECONDS) + 600)) tests/soak
