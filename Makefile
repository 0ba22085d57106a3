# Each target makes its own virtual environment, and needs only Python 3.11 or later.
PYTHON ?= python3

.PHONY: demo test laws floors lint bench clean

demo: .venv-demo/installed
	.venv-demo/bin/pfsastore demo

test: .venv-test/installed
	.venv-test/bin/pytest -n auto --maxprocesses 4 --dist loadfile

# The law suite over many more seeds than `make test` gives it.
SEEDS ?= 200
laws: .venv-test/installed
	PFSASTORE_LAW_SEEDS=$(SEEDS) .venv-test/bin/pytest -n auto --maxprocesses 4 tests/laws

# A quick subset of the tests, on the lowest version of each dependency that pyproject.toml allows.
floors: .venv-test/installed
	rm -rf .venv-floors
	.venv-test/bin/uv venv --quiet --python .venv-test/bin/python .venv-floors
	$(floors-install) --resolution lowest-direct -e ".[dask,edf,postgres,ui,wfdb]"
	$(floors-install) pytest pytest-xdist hypothesis openpyxl pyarrow pyedflib
	NUMBA_CACHE_DIR=.venv-floors/kernels .venv-floors/bin/pytest -n 2 $(floors-tests)

floors-install = .venv-test/bin/uv pip install --quiet --compile-bytecode --python .venv-floors
floors-tests = tests/test_docs.py tests/automaton/test_chain.py tests/formats/test_binary.py \
	tests/store/test_format.py tests/store/test_search.py

lint: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

# `make bench ONLY="learning store"` runs some of the benchmarks.
bench: .venv-bench/installed
	PATH="$(CURDIR)/.venv-bench/bin:$$PATH" MLFLOW_DISABLE_TELEMETRY=true \
		env -u PYTHONDONTWRITEBYTECODE python -m benchmarks $(ONLY)

clean:
	rm -rf .venv-demo .venv-test .venv-floors .venv-bench

extras-test = [test,lint]
extras-bench = [bench]

.PRECIOUS: .venv-%/installed
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install --quiet --disable-pip-version-check -e ".$(extras-$*)"
	touch $@
