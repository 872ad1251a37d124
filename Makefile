# Every target first installs what it needs into .deps/. With your own LibTorch, use plain CMake.

ENV := $(CURDIR)/.deps/env
PYTHON := $(ENV)/bin/python
TOOL := build/bin/pt2opt
JOBS ?= $(shell nproc)
export PATH := $(PATH):$(ENV)/bin
export CCACHE_BASEDIR := $(CURDIR)

CONFIGURE := $(ENV)/bin/cmake -S . -G Ninja -DCMAKE_MAKE_PROGRAM=$(ENV)/bin/ninja \
	-DCMAKE_PREFIX_PATH=$(ENV) -DCMAKE_CXX_COMPILER=$(ENV)/bin/x86_64-conda-linux-gnu-g++ \
	-DCMAKE_CXX_COMPILER_LAUNCHER=$(ENV)/bin/ccache

.PHONY: all
all: build/build.ninja
	$(ENV)/bin/cmake --build build -j $(JOBS) --target pt2opt pt2opt_layers

$(ENV)/.ready: environment.yml
	python3 scripts/create_env.py $(ENV)
	touch $@

build/build.ninja: $(ENV)/.ready
	$(CONFIGURE) -B build -DPT2OPT_WERROR=ON
	touch $@
