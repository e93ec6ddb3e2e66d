PYTHON ?= python$(shell cat .python-version)
FILE ?= build/synthetic.wav
# Taken literally: a name may hold a $.
override FILE := $(value FILE)
export FILE

.PHONY: run test test-robot model benchmark

run: .venv/installed $(filter build/synthetic.wav,$(FILE))
	@.venv/bin/tonewise analyze "$$FILE"

# By default torch's idle threads spin, which starves the other test process.
test: .venv/installed-test
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	OMP_WAIT_POLICY=passive .venv/bin/pytest -n 2 --dist loadfile

# The import fails where these tests would only skip.
test-robot: .venv-robot/installed
	.venv-robot/bin/python -c 'import qi'
	.venv-robot/bin/pytest -n 2 --dist loadfile tests/apps/robot

# These two need DATA, a directory laid out as docs/model-card.md describes.
model: .venv/installed-test
	.venv/bin/python scripts/build_model.py "$$DATA"

benchmark: .venv/installed-test
	.venv/bin/python benchmarks/peers.py --data "$$DATA"

build/synthetic.wav: scripts/synthesise.py .venv/installed
	@.venv/bin/python scripts/synthesise.py $@

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet -e .
	@touch $@

.venv/installed-test: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet -e '.[test]'
	@touch $@ .venv/installed

# The robot's library has no build for a later Python. Without the variable, pyenv obeys .python-version.
.venv-robot/installed: pyproject.toml
	PYENV_VERSION=3.12 python3.12 -m venv .venv-robot
	.venv-robot/bin/python -m pip install --quiet -e '.[robot]' hypothesis pytest pytest-xdist
	@touch $@
