PYTHON ?= python3
BIN := .venv/bin
STORE := sphere.zarr
# The tests often wait for processes and for the disk, so three workers keep two cores busy.
ON_WORKERS := -n 3 --dist worksteal --ignore tests/mpi
ONLY_MPI := -q -p no:cacheprovider --only-mpi
ON_RANKS := $(ONLY_MPI) tests/mpi
OPENMPI_TESTS := -n 2 tests/operations/test_resume.py tests/cli/test_jobs.py -k "not wrong_job"
PARALLEL := build/parallel-hdf5
LOWEST := build/lowest
BIOME := build/biome/bin/biome

.PHONY: run compiled test test-slow test-hdf5 test-slurm test-openmpi test-lowest lint

run: .venv/installed
	$(BIN)/mpiexec -n 2 $(BIN)/extforge resolve S_2 --max-t 140 --store $(STORE) --checkpoint-every 10
	$(BIN)/extforge table $(STORE) --grid
	$(BIN)/extforge status $(STORE)
	$(BIN)/mpiexec -n 2 $(BIN)/extforge d2 $(STORE) --max-t 80 -o sphere-d2.csv
	$(BIN)/extforge chart $(STORE) -o sphere.html

# The tests start hundreds of processes, which must not each compile the source or the kernels.
compiled: .venv/installed
	$(BIN)/python -m compileall -q src
	$(BIN)/python tests/programs/compiling.py

test-slow: compiled
	$(BIN)/python -m pytest $(ON_WORKERS) -m slow

test: compiled
	$(BIN)/python -m pytest $(ON_WORKERS) -m "not slow"
	for ranks in 1 2 4; do \
		$(BIN)/mpiexec -n $$ranks $(BIN)/python -m pytest $(ON_RANKS) || exit 1; \
	done

# PyPI's h5py is serial. This needs micromamba, for conda-forge's with MPI-IO.
test-hdf5: export EXTFORGE_TEST_MPIO := 1
test-hdf5: $(PARALLEL)/installed
	$(PARALLEL)/bin/python -m pytest -q -p no:cacheprovider tests/usqcd/test_hdf5.py
	for ranks in 2 4; do \
		$(PARALLEL)/bin/mpiexec -n $$ranks $(PARALLEL)/bin/python -m pytest $(ONLY_MPI) \
			tests/mpi/test_hdf5_ranks.py || exit 1; \
	done

test-lowest: export EXTFORGE_TEST_LOWEST := 1
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/python -m pytest -q -p no:cacheprovider tests/test_dependencies.py

# These two need root, and the Debian packages that .ci/run installs.
test-slurm: .venv/installed
	tests/slurm/cluster.sh $(BIN)/python -m pytest tests/slurm

test-openmpi: export MPI4PY_LIBMPI := libmpi.so.40
test-openmpi: export EXTFORGE_TEST_MPIEXEC := mpiexec.openmpi --allow-run-as-root --oversubscribe
test-openmpi: .venv/installed
	$(BIN)/python -m pytest $(OPENMPI_TESTS)
	$$EXTFORGE_TEST_MPIEXEC -n 4 $(BIN)/python -m pytest $(ON_RANKS)

lint: .venv/installed $(BIOME)
	$(BIOME) ci --error-on-warnings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("extforge needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[mpich,test]"
	touch $@

$(BIOME):
	micromamba create --quiet --yes --prefix $(CURDIR)/build/biome --channel conda-forge 'biome=2.4'

$(PARALLEL)/installed: pyproject.toml
	micromamba create --quiet --yes --prefix $(CURDIR)/$(PARALLEL) --channel conda-forge \
		python=3.11 'h5py=*=mpi_mpich*' mpi4py mpich pip
	$(PARALLEL)/bin/python -m pip install --quiet --disable-pip-version-check --editable . pytest pytest-mpi
	touch $@

# Each dependency at the lower bound that pyproject.toml declares. pip cannot resolve that way.
$(LOWEST)/installed: pyproject.toml | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --system-certs --python $(LOWEST)/bin/python \
		--resolution lowest-direct --editable ".[mpich]" "pytest>=8"
	touch $@
