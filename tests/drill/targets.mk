drill: .venv/.dev ## Roll real processes forward and back under load, without and with sidecars
	scripts/install.sh apt haproxy prometheus
	$(BIN)/pytest -v -s --no-header --timeout 1500 tests/drill
