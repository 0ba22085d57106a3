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
	rm -rf .venv-demo .venv-test .venv-bench

extras-test = [test,lint]
extras-bench = [bench]

.PRECIOUS: .venv-%/installed
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install --quiet --disable-pip-version-check -e ".$(extras-$*)"
	touch $@
