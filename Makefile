# Every target first installs what it needs into .deps/. With your own LibTorch, use plain CMake.
# docs/contributing.md says what each target is for.

DEPS := $(CURDIR)/.deps
ENV := $(DEPS)/env
BIN := $(ENV)/bin
PYTHON := $(BIN)/python
COMPILER := $(BIN)/$(shell uname -m)-conda-linux-gnu-g++
TOOL := build/bin/pt2opt
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
EXECUTORCH ?= 1.6.0
export CCACHE_BASEDIR := $(CURDIR)
export PYTHONDONTWRITEBYTECODE := 1
export PYTHONPATH := $(CURDIR)/test:$(CURDIR)/test/conformance

CONFIGURE := $(BIN)/cmake -S . -G Ninja -DCMAKE_MAKE_PROGRAM=$(BIN)/ninja -DCMAKE_PREFIX_PATH=$(ENV) \
	-DCMAKE_CXX_COMPILER_LAUNCHER=$(BIN)/ccache -DPT2OPT_TESTS=ON
BUILD := $(BIN)/cmake --build build -j $(JOBS) --target
CXX_FILES := $(shell find cli examples include lib passes test -name '*.cpp' -o -name '*.h')
TIDY_FLAGS := -p build -quiet -extra-arg=-Wno-unknown-warning-option -extra-arg=-Wno-ignored-optimization-argument
CONFORM := $(PYTHON) test/conformance/run.py --tool $(TOOL) --cache build/exports

.PHONY: all demo test test-sweeps lint format docs goldens facts install package wheel clean
.PHONY: conformance test-operators test-random test-pairs test-versions test-large test-install test-ecosystem
.PHONY: test-aarch64 test-arm test-predictions test-lowering test-sanitized fuzz
.PHONY: bench bench-models bench-quantize bench-lowered bench-static bench-serving bench-jobs bench-scaling

all: build/build.ninja
	$(BUILD) pt2opt pt2opt_layers

$(ENV)/.ready: environment.yml
	python3 scripts/create_env.py $(ENV)
	touch $@

build/build.ninja: $(ENV)/.ready
	$(CONFIGURE) -B build -DCMAKE_CXX_COMPILER=$(COMPILER) -DPT2OPT_WERROR=ON
	touch $@

build/demo/minilm.pt2: examples/export_minilm.py | $(ENV)/.ready
	mkdir -p $(@D)
	$(PYTHON) -W ignore $< $@

demo: all build/demo/minilm.pt2
	$(TOOL) rewrite build/demo/minilm.pt2 -o build/demo/out.pt2 -p fast,quantize --check \
		--report build/demo/report.html
	$(TOOL) bench build/demo/minilm.pt2 build/demo/out.pt2

# Each core has a test of its own, so a thread that spins while it waits takes time from another.
test test-sweeps: export OMP_WAIT_POLICY := passive

test: build/build.ninja
	$(BUILD) all
	$(BIN)/ctest --test-dir build --output-on-failure
	$(PYTHON) -m pytest -n $(JOBS) -m 'not rest_of_sweep'

test-sweeps: all
	$(PYTHON) -m pytest -n $(JOBS) -m rest_of_sweep

lint: build/build.ninja
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(PYTHON) $(BIN)/run-clang-tidy -clang-tidy-binary $(BIN)/clang-tidy -j $(JOBS) $(TIDY_FLAGS)
	$(BIN)/clang-tidy $(TIDY_FLAGS) -extra-arg=-I$(CURDIR) -extra-arg=-I$(CURDIR)/lib test/fuzz/main.cpp

format: $(ENV)/.ready
	$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

docs: all
	$(TOOL) passes --markdown > docs/reference/passes.md

goldens: build/build.ninja
	$(BUILD) pass_tests
	build/bin/pass_tests test/passes --update

install: all
	$(BIN)/cmake --install build --prefix $(abspath $(PREFIX))

package: all
	$(BIN)/cpack --config build/CPackConfig.cmake -B dist

LIBRARIES := cli11 fmt libdeflate mimalloc miniz nlohmann_json simdjson simdutf spdlog
$(DEPS)/wheel/.ready: environment.yml
	python3 scripts/create_env.py $(@D) gxx_linux-64=12.4 sysroot_linux-64=2.28 cmake ninja ccache patchelf \
		python pip $(LIBRARIES)
	$(@D)/bin/pip install --quiet auditwheel build scikit-build-core twine
	touch $@

$(DEPS)/libstdcxx-8/lib/libstdc++.so.6:
	python3 scripts/create_env.py $(DEPS)/libstdcxx-8 libstdcxx-ng=8.5

$(DEPS)/libtorch-%/.ready:
	python3 scripts/fetch_libtorch.py $(@D) torch==$*
	touch $@

# The first release of each series, so that a back end needs nothing that a later one adds.
LIBTORCHES := $(foreach series,2.16 2.15 2.14 2.13 2.12,$(DEPS)/libtorch-$(series).0)
wheel: $(DEPS)/libstdcxx-8/lib/libstdc++.so.6 $(DEPS)/wheel/.ready $(LIBTORCHES:%=%/.ready)
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(DEPS)/wheel/bin/python scripts/build_wheel.py $< $(LIBTORCHES:%=%/torch)

clean:
	rm -rf build build-aarch64 build-sanitized dist

conformance: all
	$(CONFORM) test/conformance/cases_rules.py test/conformance/cases_models.py --consumers $(FLAGS)

test-operators: all
	$(PYTHON) -m pytest test/slow/test_undeclared_effects.py test/slow/test_higher_order_sweep.py
	$(CONFORM) test/conformance/cases_operators.py $(FLAGS)
	$(PYTHON) test/conformance/derived_types.py --tool $(TOOL) --cache build/exports --least 0.98 \
		test/conformance/cases_operators.py

SEEDS ?= 0 2099
test-random: all
	$(PYTHON) test/random_programs.py $(SEEDS)

PAIRS ?= 0 241
test-pairs: all
	$(PYTHON) test/differing_pairs.py $(PAIRS)

$(DEPS)/torch-%/bin/python:
	python3 scripts/create_env.py $(DEPS)/torch-$* 'pytorch=$*.*=cpu*' 'python<3.13'

# conda-forge lacks these.
$(DEPS)/torch-2.11/bin/python $(DEPS)/torch-2.15/bin/python $(DEPS)/torch-2.16/bin/python: \
$(DEPS)/torch-%/bin/python: | $(ENV)/.ready
	$(PYTHON) -m venv $(DEPS)/torch-$*
	$@ -m pip install --quiet --no-compile 'torch==$*.*' numpy || { rm -r $(DEPS)/torch-$*; false; }

SERIES := 2.5 2.6 2.7 2.8 2.9 2.10 2.11 2.12 2.13 2.15 2.16
test-versions: all $(SERIES:%=$(DEPS)/torch-%/bin/python)
	$(PYTHON) -m pytest test/slow/test_versions.py

test-large: all
	$(PYTHON) -m pytest test/slow/test_large.py

test-install: all wheel
	$(PYTHON) -m pytest test/slow/test_install.py

# On top of the main environment, so that both use the same PyTorch.
$(DEPS)/ecosystem/.ready: Makefile $(ENV)/.ready
	$(PYTHON) -m venv --system-site-packages $(@D)
	$(@D)/bin/pip install --quiet torch==2.14.1 executorch==1.5.1 'torchao==0.18.*' scikit-image
	touch $@

test-ecosystem: all $(DEPS)/ecosystem/.ready test-arm
	PATH="$(DEPS)/ecosystem/bin:$$PATH" python -m pytest test/slow/test_executorch.py test/slow/test_pretrained.py \
		test/slow/test_checkpoints.py test/slow/test_torchao.py test/slow/test_precision.py \
		test/slow/test_first_steps.py test/slow/test_xnnpack.py test/slow/test_static_int8.py $(FLAGS)

# Without what they depend on, which would replace NumPy.
VELA_stock := 5.1.0
VELA_newest := 5.2.0
$(DEPS)/%/.arm: $(DEPS)/%/.ready
	$(@D)/bin/pip install --quiet --no-deps tosa-tools==2026.5.0 ethos-u-vela==$(VELA_$*) ml_dtypes==0.5.1
	touch $@

ARM ?= stock
test-arm: export PYTHONPATH := $(PYTHONPATH):$(CURDIR)/bench
test-arm: all $(DEPS)/$(ARM)/.arm
	PATH="$(DEPS)/$(ARM)/bin:$$PATH" OMP_NUM_THREADS=1 python -m pytest -n $(JOBS) -rP --show-capture=stdout \
		test/slow/test_arm_models.py
	PATH="$(DEPS)/$(ARM)/bin:$$PATH" OMP_NUM_THREADS=1 python -m pytest -n $(JOBS) test/slow/test_arm.py

# The ExecuTorch that the facts are from, with the PyTorch that it asks for.
$(DEPS)/newest/.ready: Makefile | $(ENV)/.ready
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet executorch==$(EXECUTORCH) torchvision 'timm==1.0.*' 'transformers==5.9.*' \
		scikit-image scikit-learn jsonschema pytest pytest-xdist
	touch $@

facts: $(DEPS)/newest/.ready
	$(DEPS)/newest/bin/python scripts/facts/renew.py lib/target/facts build/facts

# In the ExecuTorch of the facts, and in the one before it.
test-predictions: export PYTHONPATH := $(PYTHONPATH):$(CURDIR)/scripts/facts
test-predictions: all $(DEPS)/newest/.ready $(DEPS)/stock/.ready
	for env in newest stock; do \
		export PATH="$(DEPS)/$$env/bin:$$PATH"; \
		python -m pytest -n $(JOBS) test/slow/test_remedies.py || exit; \
		python test/slow/predictions.py build/lowerings $(PROGRAMS:%='%') || exit; \
	done

# PyTorch itself fails on one of these seeds.
LOWERINGS ?= 0 300
test-lowering: test-predictions $(DEPS)/ecosystem/.ready
	PATH="$(DEPS)/ecosystem/bin:$$PATH" python test/slow/random_lowerings.py $(LOWERINGS)

$(DEPS)/aarch64/tools/.ready:
	python3 scripts/create_env.py $(@D) gxx_linux-aarch64=15 sysroot_linux-aarch64=2.39 qemu-execve-aarch64
	touch $@

$(DEPS)/aarch64/libraries/.ready:
	python3 scripts/create_env.py $(@D) --platform linux-aarch64 $(LIBRARIES) catch2
	touch $@

# PyPI's LibTorch loads two of CUDA's libraries, also to compute on the CPU.
$(DEPS)/aarch64/libtorch/.ready:
	python3 scripts/fetch_libtorch.py $(@D) --machine aarch64 torch==2.14.1 'nvidia-cuda-runtime==13.0.*' \
		'nvidia-cuda-cupti==13.0.*'
	touch $@

build-aarch64/build.ninja: $(ENV)/.ready | $(patsubst %,$(DEPS)/aarch64/%/.ready,tools libraries libtorch)
	$(filter-out -DCMAKE_PREFIX_PATH=%,$(CONFIGURE)) -B $(@D) --toolchain cmake/aarch64.cmake -DPT2OPT_WERROR=ON

test-aarch64: build-aarch64/build.ninja
	$(BIN)/cmake --build build-aarch64 -j $(JOBS) --target pt2opt unit_tests pass_tests
	$(BIN)/ctest --test-dir build-aarch64 -j $(JOBS) --output-on-failure

$(DEPS)/clang/bin/clang++:
	python3 scripts/create_env.py $(DEPS)/clang clangxx=22.1 compiler-rt=22.1 llvm-tools=22.1

build-sanitized/build.ninja: $(ENV)/.ready | $(DEPS)/clang/bin/clang++
	$(CONFIGURE) -B $(@D) -DCMAKE_CXX_COMPILER=$(DEPS)/clang/bin/clang++ -DPT2OPT_FUZZERS=ON -DCMAKE_BUILD_TYPE=None \
		-DCMAKE_CXX_FLAGS='--gcc-toolchain=$(ENV) -O1 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS'

# LibTorch frees nothing that it registers.
test-sanitized: build-sanitized/build.ninja
	$(BIN)/cmake --build build-sanitized -j $(JOBS) --target unit_tests pass_tests
	ASAN_OPTIONS=detect_leaks=0 build-sanitized/bin/unit_tests
	ASAN_OPTIONS=detect_leaks=0 build-sanitized/bin/pass_tests test/passes

SECONDS ?= 600
fuzz: build-sanitized/build.ninja
	$(BIN)/cmake --build build-sanitized -j $(JOBS) --target fuzz
	$(PYTHON) test/fuzz/run.py build-sanitized $(SECONDS) $(TARGETS)

WORKLOADS ?= build/workloads
bench: all
	$(PYTHON) -W ignore bench/make_workloads.py $(WORKLOADS)
	$(PYTHON) bench/compare.py $(TOOL) $(WORKLOADS) $(FLAGS)
	$(PYTHON) bench/editing.py $(TOOL) $(WORKLOADS)
	$(PYTHON) -W ignore bench/shrinking.py $(TOOL) $(WORKLOADS)
	$(PYTHON) bench/tracing.py $(TOOL) $(WORKLOADS)
	$(PYTHON) -W ignore bench/running.py $(TOOL) $(WORKLOADS)

# PyTorch as PyPI has it, which is the one that torchvision is built for.
$(DEPS)/stock/.ready: Makefile | $(ENV)/.ready
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet torch==2.14.1 'torchvision==0.29.*' 'timm==1.0.*' 'peft==0.22.*' \
		'transformers==5.9.*' executorch==1.5.1 'torchao==0.18.*' 'gensim==4.*' scikit-image scikit-learn \
		jsonschema pytest pytest-xdist
	touch $@

bench-models: all $(DEPS)/stock/.ready
	PYTHONPATH=$(PYTHONPATH):test/slow $(DEPS)/stock/bin/python -W ignore bench/models.py $(TOOL) \
		$(WORKLOADS)/models $(FLAGS)

$(DEPS)/llama.cpp/bin/llama-quantize:
	python3 scripts/create_env.py $(DEPS)/llama.cpp 'llama.cpp=9222=cpu*'

$(DEPS)/stock/.gguf: $(DEPS)/stock/.ready
	$(@D)/bin/pip install --quiet 'gguf==0.19.*'
	touch $@

# pt2opt as it was at a commit.
$(DEPS)/pt2opt-%/$(TOOL): | $(ENV)/.ready
	git archive --prefix=pt2opt-$*/ $* | tar -x -C $(DEPS)
	cd $(DEPS)/pt2opt-$* && $(CONFIGURE) -B build -DCMAKE_CXX_COMPILER=$(COMPILER) && \
		$(BUILD) pt2opt

RELEASE ?= f0d03ab
bench-quantize: all $(DEPS)/stock/.gguf $(DEPS)/llama.cpp/bin/llama-quantize $(DEPS)/pt2opt-$(RELEASE)/$(TOOL)
	PATH="$(DEPS)/stock/bin:$(DEPS)/llama.cpp/bin:$$PATH" python -W ignore bench/quantized.py $(TOOL) \
		$(DEPS)/pt2opt-$(RELEASE)/$(TOOL) $(WORKLOADS)/quantized $(FLAGS)

bench-lowered: all $(DEPS)/newest/.ready
	PATH="$(DEPS)/newest/bin:$$PATH" PYTHONPATH=$(PYTHONPATH):test/slow python -W ignore bench/lowered.py $(TOOL) \
		$(WORKLOADS)/lowered-$(EXECUTORCH) $(FLAGS)

$(DEPS)/flite/bin/flite:
	python3 scripts/create_env.py $(DEPS)/flite flite

bench-static: all $(DEPS)/stock/.ready $(DEPS)/flite/bin/flite
	PATH="$(DEPS)/stock/bin:$(DEPS)/flite/bin:$$PATH" python -W ignore bench/static.py $(TOOL) \
		$(WORKLOADS)/static $(FLAGS)

# OpenVINO is installed without the package that reports on its use, and ONNX Runtime is told not to.
$(DEPS)/stock/.peers: $(DEPS)/stock/.ready
	$(@D)/bin/pip install --quiet 'onnxruntime==1.32.*' 'onnxscript==0.7.*'
	$(@D)/bin/pip install --quiet --no-deps 'openvino==2026.5.*'
	touch $@

bench-serving: all $(DEPS)/stock/.peers
	ORT_DISABLE_TELEMETRY=1 $(DEPS)/stock/bin/python -W ignore bench/serving.py $(TOOL) $(WORKLOADS)/serving $(FLAGS)

bench-jobs: all $(DEPS)/stock/.ready
	$(DEPS)/stock/bin/python -W ignore bench/jobs.py $(TOOL) $(WORKLOADS)/jobs

bench-scaling: all
	$(PYTHON) -W ignore bench/make_workloads.py $(WORKLOADS) deep
	$(PYTHON) -W ignore bench/scaling.py $(TOOL) $(WORKLOADS) $(FLAGS)
