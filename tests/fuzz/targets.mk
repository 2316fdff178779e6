FUZZ_SECONDS ?= 120
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/[a-z]*.py)))

fuzz: .venv/.dev ## Fuzz each parser with atheris, for FUZZ_SECONDS each
	$(BIN)/pip install -q atheris==3.0.0
	for target in $(FUZZ_TARGETS); do nice $(BIN)/python -m tests.fuzz $$target $(FUZZ_SECONDS) || exit; done
