limits: .venv/.dev ## Give a sidecar input at and past each limit, and check its peak memory (Linux)
	scripts/install.sh apt libfaketime
	$(BIN)/pytest -q --timeout 300 tests/limits
