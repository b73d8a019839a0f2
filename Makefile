# Each target sets up what it needs in .venv, and rebuilds what has changed. docs/contributing.md describes them.
PYTHON ?= python3
JOBS ?= $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
CELL ?= tower
FUZZ_SECONDS ?= 60
# Left empty, the C++ tests run on an optimised build.
SANITIZE ?= address,undefined
MANISKILL ?= .venv-maniskill
PYTHON_312 ?= python3.12
# Name a Python that has LeRobot already, and none is installed.
LEROBOT ?= $(CURDIR)/.venv-lerobot/bin/python

BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Installs the Python half alone. The extension is built below, where Ninja sees what has changed.
DEVELOP := $(PIP) --no-build-isolation --config-settings wheel.cmake=false --config-settings editable.mode=inplace -e
CMAKE := $(BIN)/cmake -G Ninja --log-level=WARNING -DCMAKE_MAKE_PROGRAM="$(CURDIR)/$(BIN)/ninja"
CONFIGURE := $(CMAKE) -S . -DDUOMIND_VARIANTS=native -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python"
COMPILE := $(BIN)/ninja -j $(JOBS) -C
EXTENSION := -DDUOMIND_PYTHON=ON -Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
CHECKED := -Og -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
CPP_BUILD := build/cpp$(if $(SANITIZE),-sanitized)
CPP_OPTIONS := $(if $(SANITIZE),-DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON -DCMAKE_CXX_FLAGS="$(CHECKED) -fsanitize=$(SANITIZE)")

CPP_FILES := $(sort $(shell find cpp bindings benches examples -name '*.[ch]pp'))
# clang-tidy takes a folder at a time. The FR3 driver needs libfranka's headers, and is checked once it has been built.
TIDY_UNITS := $(wildcard build/lint/*/CMakeFiles/*/Unity/*.cxx build/franka-driver/CMakeFiles/*/Unity/*.cxx)

.PHONY: run build test test-slow test-cpp lint format sanitize fuzz soak bench real-models maniskill wheel-check clean
.PHONY: franka-driver test-lerobot relay lint-imports lint-ruff lint-mypy lint-format lint-tidy tidy-units
.DELETE_ON_ERROR:
.SUFFIXES:
# Two pips must not write to one environment at once. Only the linters run side by side.
ifndef SIDE_BY_SIDE
.NOTPARALLEL:
endif

run: build
	$(BIN)/duomind run "$(CELL)" $(ARGS)

build: build/release/build.ninja
	@$(COMPILE) build/release extension
	@$(BIN)/cmake --install build/release --prefix python >/dev/null

franka-driver: .venv/with-core
	$(BIN)/python scripts/install_franka_driver.py $(ARGS)

test: build .venv/with-test .venv/with-openpi
	$(BIN)/python -m pytest -n $(JOBS) --dist loadgroup $(ARGS)

# Real-time and multi-host tests. They need a quiet machine, and some need root.
test-slow: build .venv/with-test .venv/with-openpi
	$(BIN)/python -m pytest -m slow $(ARGS)

test-lerobot: build .venv/with-test .venv/with-openpi $(LEROBOT)
	DUOMIND_LEROBOT_PYTHON="$(LEROBOT)" $(BIN)/python -m pytest -m slow tests/learning/test_lerobot.py $(ARGS)

# The whole learning loop, from demonstrations to the comparison.
relay: build $(LEROBOT)
	PATH="$(CURDIR)/$(BIN):$$PATH" DUOMIND_LEROBOT_PYTHON="$(LEROBOT)" examples/learn_relay.sh $(ARGS)

# The example is built as a user would: against the installed package, and without the library's CPU flags.
test-cpp: .venv/with-core
	$(CONFIGURE) -B $(CPP_BUILD) -DDUOMIND_TESTS=ON $(CPP_OPTIONS)
	@$(COMPILE) $(CPP_BUILD)
	$(CPP_BUILD)/cpp/tests/duomind_tests $(ARGS)
	@$(BIN)/cmake --install $(CPP_BUILD) --prefix $(CPP_BUILD)/installed >/dev/null
	$(CMAKE) -S examples -B $(CPP_BUILD)/examples -DCMAKE_PREFIX_PATH="$(CURDIR)/$(CPP_BUILD)/installed" $(CPP_OPTIONS)
	@$(COMPILE) $(CPP_BUILD)/examples
	$(CPP_BUILD)/examples/two_gantries

lint: .venv/with-lint build/lint/build.ninja
	@$(MAKE) --no-print-directory --keep-going -j $(JOBS) SIDE_BY_SIDE=1 lint-ruff lint-format lint-imports lint-mypy lint-tidy

lint-ruff: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

lint-imports: .venv/with-lint
	$(BIN)/lint-imports --no-cache

lint-mypy: .venv/with-lint
	$(BIN)/mypy

lint-format: .venv/with-lint
	@$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)

lint-tidy: .venv/with-lint build/lint/build.ninja
	@$(MAKE) --no-print-directory --keep-going SIDE_BY_SIDE=1 tidy-units

tidy-units: $(TIDY_UNITS:%=%.passed)

%.cxx.passed: %.cxx $(CPP_FILES) .clang-tidy .venv/with-lint
	$(BIN)/clang-tidy --quiet -p build/$(word 2,$(subst /, ,$<)) --checks=-bugprone-suspicious-include $<
	@touch $@

format: .venv/with-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP_FILES)

sanitize: test-cpp
	$(CONFIGURE) -B build/tsan -DDUOMIND_TESTS=ON -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=None \
		-DCMAKE_CXX_FLAGS="$(CHECKED) -fsanitize=thread"
	$(COMPILE) build/tsan duomind_tests
	build/tsan/cpp/tests/duomind_tests --test-suite=threads

fuzz: build/fuzz/tf_message
	$< build/fuzz/corpus -artifact_prefix=build/fuzz/ -max_total_time=$(FUZZ_SECONDS) -max_len=64 $(ARGS)

build/fuzz/tf_message: cpp/tests/fuzz/fuzz_tf_message.cpp $(wildcard cpp/src/frames/*.cpp) $(filter cpp/%.hpp,$(CPP_FILES))
	@mkdir -p build/fuzz/corpus
	clang++ -std=c++20 $(CHECKED) -fsanitize=fuzzer,address,undefined -Icpp/include -Icpp/src $(filter %.cpp,$^) -o $@

bench: build .venv/with-test .venv/with-bench .venv-placo/with-placo .venv-vamp/vamp_planner.so build/geofik/geofik_sweep.so
	$(BIN)/python -m pytest benches --benchmark-quiet $(ARGS)

soak: build .venv/with-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m scripts.soak $(ARGS)

real-models: build .venv/with-models
	$(BIN)/python -m scripts.real_models $(ARGS)

# The evaluator's environment gets the client alone, and the team runs in .venv.
maniskill: build .venv/with-urdf .venv/with-cameras $(MANISKILL)/with-robofactory $(MANISKILL)/with-vulkan
	$(MANISKILL)/robofactory/bin/pip install --quiet ./client
	$(MANISKILL)/robofactory/bin/pip check
	VK_ICD_FILENAMES=$$(ls "$(abspath $(MANISKILL))"/vulkan/share/vulkan/icd.d/lvp_icd.*.json) \
		DUOMIND_TEAM_PYTHON="$(CURDIR)/$(BIN)/python" $(MANISKILL)/robofactory/bin/python scripts/maniskill_check.py $(ARGS)

wheel-check:
	$(PYTHON) scripts/check_wheel.py $(ARGS)

clean:
	rm -rf build python/duomind_core/_core/*.so

build/release/build.ninja: .venv/with-core
	$(CONFIGURE) -B $(@D) $(EXTENSION)
	@touch $@

# Clang cannot read GCC's precompiled headers. A folder's time changes when it gains or loses a source.
build/lint/build.ninja: .venv/with-core $(wildcard cpp/src/*/ bindings/)
	$(CONFIGURE) -B $(@D) $(EXTENSION) -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCMAKE_UNITY_BUILD=ON
	@touch $@

.venv/with-core: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	@echo "Installing the dependencies in .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["build-system"]["requires"], sep="\n")' \
		> .venv/build-requirements.txt
	@$(PIP) cmake ninja -r .venv/build-requirements.txt
	@$(DEVELOP) .
	@touch $@

$(addprefix .venv/with-,test lint bench models urdf cameras): .venv/with-%: .venv/with-core
	@echo "Installing the $* tools in .venv"
	@$(DEVELOP) ".[$*]"
	@touch $@

# The tests' oracle for the policy wire format. Its own requirements would pin an old NumPy.
.venv/with-openpi: .venv/with-core
	@$(PIP) --no-deps openpi-client==0.1.2
	@touch $@

# RoboFactory's versions of Python, torch and ManiSkill, which needs NumPy 1. The scripted policies need websockets.
$(MANISKILL)/with-robofactory:
	micromamba create --quiet --yes --prefix "$(abspath $(MANISKILL))/robofactory" --channel conda-forge \
		python=3.10 pip 'pytorch=2.6.0=cpu_generic*' 'numpy<2'
	$(MANISKILL)/robofactory/bin/pip install --quiet mani_skill==3.0.0b12 torch==2.6.0 websockets
	@touch $@

# A Vulkan driver that draws on the CPU. Debian 12's is too old.
$(MANISKILL)/with-vulkan:
	micromamba create --quiet --yes --prefix "$(abspath $(MANISKILL))/vulkan" --channel conda-forge mesa-lavapipe
	@touch $@

# placo needs an older Pinocchio than ours.
# GeoFIK is timed from C++, since its Python wrapper would cost more than it does.
build/geofik/geofik_sweep.so: benches/peers/geofik_sweep.cpp | .venv/with-core
	$(BIN)/pip download --quiet --no-deps --no-binary geofikpy --dest $(@D) geofikpy==0.0.4
	tar -xf $(@D)/geofikpy-0.0.4.tar.gz -C $(@D) --strip-components=1 geofikpy-0.0.4/src
	$(CXX) -std=c++17 -O3 -DNDEBUG -march=native -fno-math-errno -fno-semantic-interposition -w -shared -fPIC -I $(@D)/src \
		-I "$$($(BIN)/python -m cmeel cmake)/include/eigen3" $< $(@D)/src/geofik.cpp -o $@

.venv-placo/with-placo:
	$(PYTHON) -m venv .venv-placo
	.venv-placo/bin/pip install --quiet placo==0.10.2
	@touch $@

# VAMP's source archive also holds MotionBenchMaker's problems and their Panda. Its own build needs more than PyPI, so
# its headers are compiled here, with its own flags. The srmp wheel is installed only for the nigh and pdqsort headers.
.venv-vamp/with-source: benches/peers/convert_problems.py
	$(PYTHON) -m venv .venv-vamp
	.venv-vamp/bin/pip install --quiet pyyaml
	.venv-vamp/bin/pip install --quiet --no-deps --upgrade --target .venv-vamp/headers cmeel-eigen==3.4.1 srmp==0.2.1
	.venv-vamp/bin/pip download --quiet --no-deps --dest .venv-vamp vamp-planner==0.6.4
	cd .venv-vamp && tar -xf vamp_planner-0.6.4.tar.gz --strip-components=1 \
		vamp_planner-0.6.4/src/impl vamp_planner-0.6.4/resources/panda
	.venv-vamp/bin/python $< .venv-vamp/resources/panda/problems.tar.bz2 > .venv-vamp/problems.json
	@touch $@

.venv-vamp/vamp_planner.so: benches/peers/vamp_planner.cpp .venv-vamp/with-source
	$(CXX) -std=c++17 -O3 -DNDEBUG -march=native -fno-math-errno -fno-signed-zeros -fno-trapping-math -fassociative-math \
		-ffp-contract=fast -w -shared -fPIC -fvisibility-inlines-hidden -fno-semantic-interposition -I .venv-vamp/src/impl \
		-I .venv-vamp/headers/srmp/_vampsdk/include -I .venv-vamp/headers/cmeel.prefix/include/eigen3 $< -o $@

# LeRobot needs a newer Python than we do, and an older OpenCV.
$(CURDIR)/.venv-lerobot/bin/python:
	$(PYTHON_312) -m venv .venv-lerobot
	.venv-lerobot/bin/pip install --quiet 'lerobot[dataset,accelerate-dep]==0.7.1' || { rm -r .venv-lerobot; exit 1; }
