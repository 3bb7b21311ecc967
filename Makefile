# Each target installs what it needs and lacks. docs/building.md has the details.

JOBS ?= $(shell nproc)
# Only the compiler that CI uses is known to build without warnings.
WERROR ?= $$(test "$$($(CXX) -dumpversion)" = 12 && echo ON || echo OFF)
# An interpreter with scripts/requirements/export.txt installed. By default one is made.
EXPORT_PYTHON ?= $(if $(OFFLINE),$(PYTHON))
BENCH_ARGS ?=
# Of SmolLM2, for the language models.
SIZE ?= 135M
DEVICE ?= cpu
FUZZ_TARGETS ?= npy trace model
FUZZ_SECONDS ?= 1200

BUILD := build/release
X86_BUILD := $(if $(filter aarch64,$(shell uname -m)),build/cross,$(BUILD))
# With OFFLINE=1 nothing is installed, and python3 must have the packages already.
PYTHON := $(if $(OFFLINE),$(shell command -v python3),.venv/bin/python)
WITH_PELLUCID := PYTHONPATH=$(BUILD)/python
SETUP := $(if $(OFFLINE),@true,@scripts/setup.sh)
CPP_FILES = $(shell find include src c_api cli python examples tests -name '*.cpp' -o -name '*.cu' -o -name '*.h')

EXAMPLE_MODELS := python/pellucid/tools/example_models.py
DEMO_MODEL := models/demo_mobilenet_v1.onnx

TESTS := -DPELLUCID_BUILD_TESTS=ON
EXTENSION := -DPELLUCID_BUILD_PYTHON=ON -DPython_EXECUTABLE="$(abspath $(PYTHON))"
configure = cmake --preset $(1) --log-level=NOTICE -DPELLUCID_WERROR=$(WERROR) \
            -DPELLUCID_DEPS_DIR="$(PELLUCID_DEPS_DIR)" $(2)
build_and_test = cmake --build --preset $(1) -j $(JOBS) && ctest --preset $(1) -j $(JOBS)
pytest = $(WITH_PELLUCID) $(PYTHON) -m pytest -q
IN_PARALLEL = -n $(JOBS) --dist worksteal
cuda_tests = $(pytest) tests/gpu
# It is built only where the CUDA toolkit is.
MOCKED_CUDA := $(BUILD)/tests/gpu/simulator/libmocked_cuda.so

.PHONY: help demo test test-cross lint format bench test-all test-sanitize test-install \
        test-models benchmark-models
# The targets share a build folder and an environment; Ninja runs the jobs in parallel.
.NOTPARALLEL:
.DELETE_ON_ERROR:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' Makefile

demo: $(DEMO_MODEL) ## Build the program and profile a MobileNetV1
	$(SETUP) engine
	@$(call configure,release)
	cmake --build $(BUILD) -j $(JOBS) --target pellucid_cli
	$(BUILD)/pellucid --version
	$(BUILD)/pellucid profile $(DEMO_MODEL)

test: ## Run the C++ and Python tests
	$(SETUP) engine extension googletest headers models tools test browser
	@$(call configure,release,$(TESTS) $(EXTENSION))
	$(call build_and_test,release)
	$(pytest) $(IN_PARALLEL)
	$(cuda_tests) $(IN_PARALLEL) --cuda=simulated
	if test -e $(MOCKED_CUDA); then $(cuda_tests) $(IN_PARALLEL) --cuda=mocked; fi

test-cross: $(DEMO_MODEL) ## Run what depends on the processor under qemu: on Arm, and without AVX
	$(SETUP) engine extension googletest cross tools test browser
	@$(call configure,release,$(TESTS) $(EXTENSION))
	cmake --build --preset release -j $(JOBS)
	@$(call configure,cross)
	$(call build_and_test,cross)
	ctest --test-dir $(X86_BUILD) -C emulated -R without_avx -j $(JOBS) --output-on-failure --no-tests=error
	$(pytest) $(IN_PARALLEL) -m emulated

lint: ## Check formatting, layering, types and clang-tidy's findings
	$(SETUP) engine extension googletest headers models tools lint tidy cross
	@clang-format-19 --dry-run --Werror $(CPP_FILES)
	$(PYTHON) -m scripts.check_layers
	$(PYTHON) -m ruff check --quiet
	$(PYTHON) -m ruff format --check --quiet
	$(PYTHON) -m mypy
	@$(call configure,release,$(TESTS) $(EXTENSION))
	@$(call configure,cross)
	$(PYTHON) -m scripts.tidy $(BUILD) --cross build/cross --jobs $(JOBS)

format: ## Format the C++ and Python sources
	$(SETUP) lint
	@clang-format-19 -i $(CPP_FILES)
	$(PYTHON) -m ruff check --quiet --select I --fix
	$(PYTHON) -m ruff format --quiet

exporter = $(if $(EXPORT_PYTHON),,VENV=.venv-export scripts/setup.sh export &&) \
           $(or $(EXPORT_PYTHON),.venv-export/bin/python)
.PHONY: bench-quantized other-models extension test-nine

.PHONY: bench-cpu bench-cuda test-gpu

bench: bench-$(if $(findstring suite language,$(subst =, ,$(BENCH_ARGS))),language,$(DEVICE)) ## Benchmark Pellucid and its peers (BENCH_ARGS=--help, DEVICE=cuda)

bench-cuda: benchmark-models
	cmake --build $(BUILD) -j $(JOBS)
	@$(if $(EXPORT_PYTHON),,VENV=.venv-export scripts/setup.sh export)
	$(WITH_PELLUCID) $(or $(EXPORT_PYTHON),.venv-export/bin/python) -m bench.gpu $(BENCH_ARGS)

test-gpu: benchmark-models ## Compare a GPU with the CPU, also under compute-sanitizer
	$(SETUP) tools test
	cmake --build $(BUILD) -j $(JOBS)
	$(cuda_tests) --cuda=gpu -m cuda -rs

bench-cpu: benchmark-networks
	$(SETUP) bench
	@if ! $(PYTHON) -m bench.ncnn_models --check; then $(exporter) -m bench.ncnn_models; fi
	$(WITH_PELLUCID) $(PYTHON) -m bench $(BENCH_ARGS)

bench-quantized: benchmark-models ## Quantize five models in several ways, and benchmark them
	$(SETUP) test browser
	$(PYTHON) -m bench.quantized models/quantized
	$(WITH_PELLUCID) $(PYTHON) -m bench.quantized_speed models/quantized $(BENCH_ARGS)

.PHONY: bench-quantizer
bench-quantizer: extension ## Compare `pellucid quantize` with onnxruntime's quantizer on trained models
	$(SETUP) tools test language
	@VENV=.venv-export scripts/setup.sh export applications
	.venv-export/bin/python -m bench.export_trained
	$(WITH_PELLUCID) $(PYTHON) -m bench.quantizer $(BENCH_ARGS)
.PHONY: bench-layers bench-classical
bench-layers: extension ## Time single layers beside onnxruntime, the worst first (BENCH_ARGS=--help)
	$(SETUP) test
	$(WITH_PELLUCID) $(PYTHON) -m bench.sweep $(BENCH_ARGS)

bench-classical: extension ## Time scikit-learn's pipelines beside onnxruntime
	$(SETUP) test
	$(WITH_PELLUCID) $(PYTHON) -m bench.classical $(BENCH_ARGS)

.PHONY: bench-serving
bench-serving: benchmark-models ## Benchmark many callers, queued runs, memory and the cache (BENCH_ARGS=--help)
	$(SETUP) test
	$(WITH_PELLUCID) $(PYTHON) -m bench.serving $(BENCH_ARGS)

.PHONY: bench-fast
bench-fast: benchmark-models ## Benchmark --precision fast against full (BENCH_ARGS=FILES)
	$(WITH_PELLUCID) $(PYTHON) -m bench.fast $(BENCH_ARGS)

.PHONY: bench-language language-models
bench-language: extension language-models ## Benchmark generation beside onnxruntime and llama.cpp
	$(SETUP) bench language llama
	$(WITH_PELLUCID) $(PYTHON) -m bench --suite language --size $(SIZE) $(BENCH_ARGS)

# The two exporters need different versions of transformers, and share the rest with .venv-export.
language-models: ## Download and export language models to models/language/ (SIZE=360M)
	@python3 -m bench.language.files --size $(SIZE) || { \
	  VENV=.venv-export scripts/setup.sh export && for tool in genai optimum; do \
	    BASE_VENV=.venv-export VENV=.venv-$$tool scripts/setup.sh $$tool && \
	    .venv-$$tool/bin/python -m bench.language.export_$$tool --size $(SIZE) || exit; \
	  done; }

.PHONY: benchmark-networks
benchmark-networks: benchmark-models ## Also write the other 29 networks, to models/networks/
	@if ! $(PYTHON) -m bench.networks; then $(exporter) -m bench.export_networks; fi

other-models: benchmark-networks ## The same, with those tuned on as models/others/*.onnx
	@test -e models/others || ln -s networks models/others

test-models: export EXPORT_PYTHON := $(or $(EXPORT_PYTHON),.venv-export/bin/python)
test-models: extension ## Download trained models; check outputs and speed beside onnxruntime
	$(SETUP) tools test browser
	@VENV=$(EXPORT_PYTHON:%/bin/python=%) scripts/setup.sh export applications
	$(EXPORT_PYTHON) -m bench.export_trained
	$(pytest) -m trained_models
	$(WITH_PELLUCID) $(PYTHON) -m bench --suite trained --rounds 6 $(BENCH_ARGS)

.PHONY: test-clients
test-clients: extension ## Run optimum, sherpa-onnx and others on both engines; check answers and speed
	@VENV=.venv-export scripts/setup.sh export applications
	@BASE_VENV=.venv-export VENV=.venv-optimum scripts/setup.sh optimum
	@BASE_VENV=.venv-export VENV=.venv-genai scripts/setup.sh genai clients
	.venv-genai/bin/python -m bench.clients.prepare
	$(WITH_PELLUCID) $(PYTHON) -m bench.clients $(BENCH_ARGS)

test-all: test lint test-cross test-sanitize test-threads test-install test-nine ## Run every check that needs no model hub

test-sanitize: ## Run the C++ tests under the address and undefined-behaviour sanitizers
	$(SETUP) engine googletest headers
	@$(call configure,sanitize)
	$(call build_and_test,sanitize)

.PHONY: test-readers test-kernels test-threads fuzz
test-readers: ## The same for the core and the readers of files alone
	$(SETUP) engine googletest
	@$(call configure,sanitize)
	$(call build_and_test,readers)

test-kernels: ## The same for the kernels and the runtime alone
	$(SETUP) engine googletest
	@$(call configure,sanitize)
	$(call build_and_test,kernels)

test-threads: ## Build everything with clang, and run the C++ tests under the thread sanitizer
	$(SETUP) engine extension googletest headers clang
	@$(call configure,threads,$(EXTENSION) -DPELLUCID_WERROR=ON)
	$(call build_and_test,threads)

fuzz: build/fuzz/seeds ## Fuzz the readers and the engine, for FUZZ_SECONDS each
	$(SETUP) engine clang
	@$(call configure,fuzz,-DPELLUCID_WERROR=OFF)
	cmake --build --preset fuzz -j $(JOBS)
	set -e; cd build/fuzz; for name in $(FUZZ_TARGETS); do \
	  mkdir -p corpus/$$name; \
	  tests/fuzz/$${name}_fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=60 -malloc_limit_mb=128 \
	    -artifact_prefix=$$name- corpus/$$name seeds/$$name; \
	done

build/fuzz/seeds: | extension
	$(SETUP) tools test browser
	cmake --build $(BUILD) -j $(JOBS) --target pellucid_cli
	$(WITH_PELLUCID):tests $(PYTHON) -m pytest -q -p fuzz.seeds --seeds=$@.part \
	  $(wildcard tests/ops/*/test_ops_*.py tests/formats/test_dialect_*.py) \
	  tests/ops/test_onnx_nodes.py tests/passes/test_optimizer_rewrites.py
	mv $@.part $@

test-install: $(DEMO_MODEL) ## Install with CMake, and with pip in three ways; use the results
	$(SETUP) engine extension packaging
	@$(call configure,release,$(EXTENSION))
	cmake --build $(BUILD) -j $(JOBS) --target pellucid_library pellucid_cli pellucid_python
	WERROR=$(WERROR) CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/check_install.sh $(BUILD) $(DEMO_MODEL)

test-nine: benchmark-models ## Compare the nine benchmark models with onnxruntime
	$(SETUP) googletest tools test browser
	@$(call configure,release,$(TESTS))
	cmake --build $(BUILD) -j $(JOBS)
	$(pytest) -m benchmark_models
	$(cuda_tests) --cuda=simulated -m benchmark_models

$(DEMO_MODEL): $(EXAMPLE_MODELS)
	$(SETUP) models
	$(PYTHON) $(EXAMPLE_MODELS) $(@D) --only $(basename $(@F))

extension:
	$(SETUP) engine extension models
	@$(call configure,release,$(EXTENSION))
	cmake --build $(BUILD) -j $(JOBS) --target pellucid_python

# The exporter's large environment is made only when needed.
benchmark-models: extension ## Build the extension and write the nine benchmark models to models/
	$(PYTHON) $(EXAMPLE_MODELS) models
	@if ! $(PYTHON) -m bench.catalog; then \
	  $(if $(EXPORT_PYTHON),,VENV=.venv-export scripts/setup.sh export &&) \
	  $(or $(EXPORT_PYTHON),.venv-export/bin/python) -m bench.export_models; \
	fi
