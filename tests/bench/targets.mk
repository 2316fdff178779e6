bench: .venv/.dev ## Measure CPU, latency, memory and growth beside other proxies (LITELLM=1 adds LiteLLM)
	scripts/install.sh apt nginx-light
	$(if $(LITELLM),$(MAKE) .cache/litellm/bin/litellm)
	$(BIN)/python -m compileall -q proxy shims # as an install does, which matters to the start-up time
	$(BIN)/python -m tests.bench $(if $(LITELLM),--litellm .cache/litellm/bin/litellm) $(BENCH_OPTIONS)

.cache/litellm/bin/litellm:
	$(PYTHON) -m venv .cache/litellm
	.cache/litellm/bin/pip install -q 'litellm[proxy]==1.108.22'
