ifeq ($(OS),Windows_NT)
$(error On Windows, run Acclimate inside WSL 2. See docs/install.md)
endif

PYTHON ?= python3
READY := .venv/.ready
PIP := .venv/bin/uv pip install --python .venv --no-deps

# Yes on Linux with no NVIDIA GPU, unless .venv has the CUDA builds already. `make CPU_ONLY=no` takes those anyway.
CPU_ONLY ?= $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 \
	&& ! ls -d .venv/lib/*/site-packages/onnxruntime_gpu-* >/dev/null 2>&1 && echo yes)
TORCH := torch==|torchvision==
TORCH_LINKS := nvidia-
GPU_ONLY := cuda-|triton==

define CHECK_PLATFORM
import platform, sys
if not (3, 11) <= sys.version_info[:2] <= (3, 14):
    sys.exit("Acclimate needs Python 3.11 to 3.14, not %s. Name another: make run PYTHON=python3.14" % platform.python_version())
if (platform.system(), platform.machine()) not in [("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "arm64")]:
    sys.exit("PyTorch has no build for %s on %s. See docs/install.md" % (platform.system(), platform.machine()))
endef
export CHECK_PLATFORM

.PHONY: install run test test-newest lint lock gpu-check

install: $(READY)

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c "$$CHECK_PLATFORM"
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install $$(grep ^uv== $<)
ifeq ($(CPU_ONLY),yes)
	grep -Ev '^($(TORCH)|$(TORCH_LINKS)|$(GPU_ONLY))' $< | sed 's/^onnxruntime-gpu/onnxruntime/' > .venv/common.txt
	$(PIP) -r .venv/common.txt
	$(PIP) --torch-backend cpu $$(grep -E '^($(TORCH))' $<) || { \
		echo "PyTorch's CPU build is out of reach. Taking its usual build, which also runs without a GPU."; \
		grep -E '^($(TORCH)|$(TORCH_LINKS))' $< > .venv/torch.txt && $(PIP) -r .venv/torch.txt; }
else
	$(PIP) -r $<
endif
	$(PIP) -e .
	touch $@

run: install
	.venv/bin/acclimate serve

test: install
	PYTHONDONTWRITEBYTECODE= .venv/bin/pytest -n 2 --dist loadgroup --no-loadscope-reorder

# What `pip install` gives a user today: the wheel, with the newest versions that pyproject.toml allows. It downloads
# about 3 GB of packages, and the default backbones.
test-newest: install
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	.venv/bin/uv build --quiet --wheel --out-dir "$$folder"; \
	cp tests/newest.py "$$folder"; cd "$$folder"; \
	"$(CURDIR)/.venv/bin/uv" venv --quiet --python "$(CURDIR)/.venv/bin/python" venv; \
	"$(CURDIR)/.venv/bin/uv" pip install --quiet --python venv --upgrade ./*.whl; \
	venv/bin/python newest.py

# Needs Node.js 20.19 or later, for the pages' scripts.
lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	npx --yes oxlint@1.99.0 --deny-warnings --config app/pages/.oxlintrc.json app/pages/static

gpu-check: install
	.venv/bin/python -m benchmarks.gpu_check

# Keeps the present versions wherever pyproject.toml still allows them.
lock:
	.venv/bin/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 --only-binary :all: \
		--no-header --no-annotate -q -o requirements.lock
