# The models and peers that only some benchmarks need. See docs/benchmarks.md.

.PHONY: networks rivals layers

# These two install PyTorch, which is large.
networks: $(venv)/exporters.group ## write large models for `make bench` into build/networks and build/held-out
	$(venv)/python -m bench.networks build/networks
	$(venv)/python -m bench.networks build/held-out --held-out

rivals: $(venv)/rivals.group ## install MNN and ncnn, which `make bench` then times too

layers: $(venv)/bench.group ## write one-layer models for `make bench` into build/layers
	$(venv)/python -m bench.lone_layers build/layers
