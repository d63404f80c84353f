# Kiln's entry points. They need GCC 16 and CMake 4.4, and install all else under .deps.
#
#   make          build/libggml-kiln.so, build/libggml-kiln-preload.so and build/kiln
#   make install  install them, with the header and the manual  [PREFIX=/usr/local] [DESTDIR=folder]
#   make dist     the wheel and two archives, one with NVRTC, in build/dist
#   make demo     answer a prompt with stock llama.cpp on Kiln  [MODEL=file.gguf] [PROMPT=text]
#   make test     the C suite, then stock programs on a real model
#   make sanitize the stress cases under ASan, UBSan and TSan, and the fuzzers; needs clang-22 and its runtimes
#   make bench    time the rows of bench/targets.tsv  [TABLE=file] [ROWS=regex] [PEER=bin folder] [WHISPER=bin folder]
#   make bench-ops  time each family of ops and each format  [ROWS=regex] [PEER=bin folder]
#   make lint     layers, formatting, static analysis and types; needs clang-format-22 and clang-tidy-22
#   make clean    remove build/ and keep .deps/

PYTHON ?= python3
JOBS ?= $(shell nproc)

VENV := .deps/venv
PY := $(VENV)/bin/python
CONFIGURE := cmake -B build --log-level=NOTICE -DCMAKE_PREFIX_PATH="$(CURDIR)/.deps/build"
COMPILE := cmake --build build --parallel $(JOBS)
ON_DEVICE := $(PY) -m tools.runtimes

pip = $(1:%=$(VENV)/%.installed)
MODEL_PACKAGES := $(call pip,gguf huggingface_hub safetensors)

# The user's text reaches recipes through the environment alone, so neither make nor the shell expands it.
$(foreach name,MODEL PROMPT TABLE ROWS PEER WHISPER PREFIX,$(eval override export $(name) := $$(value $(name))))
MAKEOVERRIDES :=
MAKEFLAGS += --no-print-directory

.PHONY: all install dist demo test sanitize bench bench-ops lint clean with-tests prefix-build prefix-llama prefix-whisper prefix-opencl prefix-pocl prefix-nvrtc
.NOTPARALLEL: # the installers share one venv and one package cache

all: prefix-build
	$(CONFIGURE)
	$(COMPILE)

# Not every shell expands the tilde in PREFIX=~/folder.
install: all
	case $$PREFIX in "~/"*) PREFIX="$$HOME$${PREFIX#?}";; esac; cmake --install build --prefix "$${PREFIX:-/usr/local}"

dist: $(call pip,py-rattler hatchling)
	$(PY) -m hatchling build --target wheel --directory build/dist
	$(PY) -m tools.release

with-tests: prefix-build prefix-llama
	$(CONFIGURE) -DKILN_TEST_HOST="$(CURDIR)/.deps/llama"
	$(COMPILE)

demo: all prefix-llama $(if $(MODEL),,$(MODEL_PACKAGES))
	@$(ON_DEVICE) $(PY) -m tools.demo --model="$$MODEL" --prompt="$$PROMPT"

test: $(MODEL_PACKAGES) $(call pip,pytest pytest-xdist playwright hatchling llama-cpp-python pywhispercpp) with-tests prefix-whisper prefix-opencl prefix-pocl prefix-nvrtc
	$(PY) -m tools.model F16 Q8_0 Q4_K_M
	$(PY) -m tools.model --model openai/whisper-tiny Q5_1
	$(ON_DEVICE) ctest --test-dir build --parallel $(JOBS) --output-on-failure --no-tests=error
	$(ON_DEVICE) $(PY) -m pytest --numprocesses $(JOBS) --dist loadfile

# $(call sanitized,FOLDER,CHECKS)
define sanitized
$(CONFIGURE) -B build/$1 -DKILN_TEST_HOST="$(CURDIR)/.deps/llama" -DKILN_SANITIZER=$1 -DCMAKE_C_COMPILER=clang-22 \
	-DCMAKE_BUILD_TYPE=Sanitized -DCMAKE_C_FLAGS="-O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all -fsanitize=$2"
cmake --build build/$1 --parallel $(JOBS) --target sanitized
$(ON_DEVICE) ctest --test-dir build/$1 -L $1 --parallel $(JOBS) --output-on-failure --no-tests=error
endef
comma := ,

sanitize: prefix-build prefix-llama prefix-opencl
	$(call sanitized,address,address$(comma)undefined)
	$(call sanitized,thread,thread)

bench: all prefix-llama $(call pip,numpy)
	@$(ON_DEVICE) $(PY) bench/run.py --host .deps/llama/bin --kiln build/kiln --models .deps/models \
		--table="$$TABLE" --rows="$$ROWS" --peer="$$PEER" --whisper="$$WHISPER"

bench-ops: all prefix-llama
	@$(ON_DEVICE) $(PY) bench/ops.py --host .deps/llama/bin --kiln build/kiln --rows="$$ROWS" --peer="$$PEER"

# clang-tidy needs the generated sources, and mypy the packages that the scripts import.
lint: $(MODEL_PACKAGES) $(call pip,ruff mypy hatchling) with-tests
	$(PY) -m tools.layers
	$(PY) -m tools.chart --check
	git ls-files -z '*.c' '*.h' '*.cl' | xargs -0r clang-format-22 --dry-run -Werror
	git ls-files -z '*.c' | xargs -0r -n 1 -P $(JOBS) clang-tidy-22 -p build --quiet --warnings-as-errors='*'
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy

clean:
	rm -rf build

prefix-build prefix-llama prefix-whisper prefix-opencl prefix-pocl prefix-nvrtc: prefix-%: $(call pip,py-rattler)
	@$(PY) -m tools.prefix $*

# PyPI has only its source. Kiln does its arithmetic, so it is built for a short wait rather than for speed.
$(call pip,llama-cpp-python): export CMAKE_ARGS := -DLLAVA_BUILD=OFF -DGGML_LLAMAFILE=OFF -DGGML_CPU_REPACK=OFF \
	-DCMAKE_C_FLAGS_RELEASE=-O0 -DCMAKE_CXX_FLAGS_RELEASE=-O0
$(call pip,llama-cpp-python): export SKBUILD_CMAKE_DEFINE := \
	CMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/cmake/llama_without_common.cmake

$(VENV)/%.installed: tools/constraints.txt | $(VENV)/bin/pip
	$(PY) -m pip install --no-cache-dir --disable-pip-version-check --constraint $< $*
	@touch $@

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)
