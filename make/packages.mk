# Packages, and the tests that use Ulna as its users do. See docs/install.md.

.PHONY: deb wheel tool-readers test-packages test-docs
checks += test-packages test-docs

deb: setup all ## make a Debian package in build/dist
	$(install) dpkg-dev file
	rm -f build/dist/*.deb
	cpack --config build/CPackConfig.cmake -B build/dist

# The wheel is built from the sdist, which shows that to be whole.
wheel: setup $(venv)/test.group ## make an sdist and a wheel in build/dist
	rm -f build/dist/*.whl build/dist/*.tar.gz
	$(venv)/python -m build --no-isolation --outdir build/dist . >build/wheel.log 2>&1 || \
	    { cat build/wheel.log >&2; false; }

# What reads the drawings, the man page and the format's schema in the tests, and a device for them.
test-tools: tool-readers
tool-readers:
	$(install) graphviz mandoc protobuf-compiler ocl-icd-libopencl1 pocl-opencl-icd

test-packages: deb wheel build-gcc $(venv)/examples.group
	$(install) git iproute2 mmdebstrap uidmap
	$(call pytest,gcc) tests/packages --ignore=tests/packages/test_docs.py

test-docs: deb wheel build-gcc $(venv)/examples.group $(venv)/bench.group
	$(install) iproute2 $(emulator_packages)
	$(call pytest,gcc) tests/packages/test_docs.py
