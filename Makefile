# make tune           Measures what this GPU's results lack, and renders. With no GPU, only renders.
# make test           Runs the tests. Those that need a GPU skip where there is none.
# make setup          Installs what the tests need, and runs nothing.
# make test-rocm      Tests the ROCm backend on an AMD GPU.
# make rocm-headers   Fetches AMD's headers with apt, for the tests that need them but no GPU.
# make vllm           Fetches vLLM's Python, for the plug-in's tests that need no GPU.
# make check          Runs ruff and mypy, and checks that generated/ is up to date.
#
# CONFIG=FILE...   the configs to tune
# OUT=FOLDER       where results and generated files go
# CUBLAS=PATH      the cuBLAS that your application links: a library, a folder, `torch` or `cupy`
# ROCBLAS=PATH     the same on ROCm
# FLAGS=...        more options for `gemm-tuner tune`, such as `--effort quick`
# EXTRAS=NAME...   more extras to install; the tests of `torch`, `hf` and `ray` skip without them
# REQUIRE_GPU=1    fails where there is no GPU
# PYTHON=PATH      uses that environment as it is, and installs nothing

# These names are common in build environments, so only the command line sets them.
CONFIG = configs/bert_base.yaml
OUT = generated
CUBLAS =
ROCBLAS =
FLAGS =
EXTRAS =

VENV = .venv
python = $(or $(PYTHON),$(VENV)/bin/python)
tuner = $(python) -m tuner
pip = $(python) -m pip install --quiet --disable-pip-version-check
blas = $(or $(CUBLAS),$(ROCBLAS))
# Prints the extra that fits a vendor's driver, or nothing with no GPU. Fails on a broken driver.
probe = $(or $(PYTHON),python3) -I tuner/backends/$(1)/driver.py
find_extra = extra=$$($(call probe,cuda)); [ -n "$$extra" ] || extra=$$($(call probe,rocm))

# Real headers and libraries, for the tests that compile generated code.
cuda12_wheels = nvidia-cublas-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-nvcc-cu12 \
                nvidia-cuda-cccl-cu12
cuda13_wheels = 'nvidia-cublas==13.1.*' 'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-crt==13.0.*' \
                'nvidia-cuda-cccl==13.0.*' 'nvidia-cuda-nvcc==13.0.*' 'nvidia-nvvm==13.0.*' \
                'nvidia-cuda-nvdisasm==13.2.*'

# Installs the extras that are missing together with those that are there, in one resolution: on
# their own, two of them could each bring another CUDA.
ifdef PYTHON
install = true
else
install = stale=; for x in base $(1); do [ $(VENV)/has-$$x -nt pyproject.toml ] || stale=1; done; \
  if [ -n "$$stale" ]; then \
    all=$$({ ls $(VENV) 2>/dev/null | sed -n 's/^has-//p'; printf '%s\n' base $(1); } | sort -u); \
    list=$$(echo "$$all" | grep -vx base | paste -sd, -); \
    echo "Setting up $(VENV)$${list:+ with $$list}" >&2; \
    python3 -m venv $(VENV); \
    $(pip) --editable ".$${list:+[$$list]}"; \
    for x in $$all; do touch $(VENV)/has-$$x; done; \
  fi
endif

.PHONY: tune setup test test-rocm rocm-headers vllm check

tune:
	@set -e; $(find_extra); \
	if [ -n "$$extra" ]; then \
	  $(call install,$$extra $(EXTRAS)); \
	  $(tuner) tune $(CONFIG) --out "$(OUT)" $(if $(blas),--cublas "$(blas)") $(FLAGS); \
	elif [ -n "$(filter-out 0,$(REQUIRE_GPU))" ]; then \
	  echo "error: there is no GPU, and REQUIRE_GPU is set" >&2; exit 3; \
	else \
	  $(call install,$(EXTRAS)); \
	  echo "No GPU here, so nothing is measured. Rendering from the stored results." >&2; \
	  $(tuner) render $(CONFIG) --out "$(OUT)" $(filter --library-only,$(FLAGS)); \
	fi

setup:
	@set -e; $(find_extra); $(call install,dev $$extra $(EXTRAS))
	@$(if $(PYTHON),true,$(MAKE) --no-print-directory -s -j2 build/cuda12/ready build/cuda13/ready)

# Tests that time a GPU must have it to themselves.
test: setup
	@set -e; $(find_extra); \
	$(python) -m pytest -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder \
	  $${extra:+-m 'not gpu'}; \
	[ -z "$$extra" ] || [ "$$extra" = rocm ] || $(python) -m pytest -m gpu

test-rocm:
	@set -e; extra=$$($(call probe,rocm)); \
	[ -n "$$extra" ] || { echo "error: ROCm sees no AMD GPU here" >&2; exit 3; }; \
	$(call install,rocm pytest)
	$(python) -m pytest -m amd_gpu tests/rocm tests/gpu/test_probes.py

rocm-headers:
	tests/cpp/fetch_rocm_headers.sh build/rocm

vllm:
	@set -e; $(call install,dev)
	$(pip) --no-deps --no-compile --upgrade --target build/vllm -r tests/engines/requirements.txt

check:
	@set -e; $(call install,dev)
	$(python) -m ruff check .
	$(python) -m ruff format --check .
	$(python) -m mypy
	$(tuner) render configs/*.yaml --check

build/%/ready: Makefile
	@echo "Fetching the $* headers and libraries" >&2
	$(pip) --no-deps --no-compile --upgrade --target $(@D) $($*_wheels)
	touch $@
