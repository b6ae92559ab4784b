# The models that the benchmarks make for themselves. See docs/benchmarks.md.

.PHONY: networks

# Installs PyTorch, which is large.
networks: $(venv)/exporters.group ## write large networks for `make bench` into build/networks and build/held-out
	$(venv)/python -m bench.networks build/networks
	$(venv)/python -m bench.networks build/held-out --held-out
