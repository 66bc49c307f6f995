PYTHON ?= python3
BIN := .venv/bin
STORE := sphere.zarr

.PHONY: run test lint

run: .venv/installed
	$(BIN)/mpiexec -n 2 $(BIN)/extforge resolve S_2 --max-t 155 --store $(STORE) --checkpoint-every 10
	$(BIN)/extforge table $(STORE) --grid
	$(BIN)/extforge status $(STORE)

test: .venv/installed
	$(BIN)/python -m pytest --ignore tests/mpi
	for ranks in 1 2 4; do \
		$(BIN)/mpiexec -n $$ranks $(BIN)/python -m pytest -q -p no:cacheprovider --only-mpi tests/mpi || exit 1; \
	done

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("extforge needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[mpich,test]"
	touch $@
