PYTHON ?= python3
BIN := .venv/bin
LOWEST := target/lowest
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
BUILT_FROM := pyproject.toml Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python
# rpy2's other mode needs R to build, and does not work with R 4.5.
export RPY2_CFFI_MODE := ABI
R_PACKAGES := bit64 data.table generics ggplot2 haven knitr lintr marginaleffects Matching MatchIt \
	mice modelsummary optmatch pkgload reticulate rmarkdown roxygen2 sandwich survival testthat \
	tibble withr

need = command -v $(1) >/dev/null || { echo "$(1) is missing. Install $(2)." >&2; exit 1; }

# Keeps the R in .renv/, or else the one on the PATH, if it has the packages $(1).
provide_r = PATH="$(CURDIR)/.renv/bin:$$PATH" Rscript \
	-e 'quit(status = !all(commandArgs(TRUE) %in% .packages(TRUE)))' $(1) 2>/dev/null || { \
	$(call need,micromamba,it; or R with the packages $(1)); \
	micromamba $(if $(wildcard .renv/conda-meta),install,create) --quiet --yes \
		--prefix "$(CURDIR)/.renv" --override-channels --channel conda-forge r-base=4.5 pandoc qpdf \
		$$(echo $(addprefix r-,$(1)) | tr A-Z a-z); }

.PHONY: demo r test test-r test-heavy test-lowest lint docs bench-setup bench

demo: .venv/.built
	$(BIN)/python examples/nsw.py

r:
	@$(call provide_r,$(R_PACKAGES))

test: r .venv/.built .venv/.test
	cargo test --locked --quiet --package cfmatch-core
	$(BIN)/pytest -q -n auto -m "not heavy"
	.ci/check-r

test-r: r .venv/.built .venv/.test
	.ci/check-r

test-heavy: r .venv/.built .venv/.test .venv/.heavy
	@$(call need,chromium,Debian's chromium package)
	$(BIN)/pytest -q -n auto -m heavy
	$(BIN)/pytest -q -m "not heavy" tests/test_media_encoders.py

# The quick Python tests, with each dependency at exactly its floor. These need Python 3.11 or 3.12.
test-lowest:
	$(PYTHON) -m venv --clear --upgrade-deps $(LOWEST)
	$(PYTHON) -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]'\
	'; print(*p["dependencies"], *p["optional-dependencies"]["dask"], sep="\n")' \
		| sed 's/>=/==/' >$(LOWEST)/floors.txt
	$(LOWEST)/bin/pip install --quiet --requirement $(LOWEST)/floors.txt --group test ".[examples]"
	$(LOWEST)/bin/pytest -q -n auto -m "not heavy" \
		--ignore tests/test_docs.py --ignore tests/test_r_parity.py --ignore tests/test_to_r.py

docs: .venv/.built .venv/.docs
	$(BIN)/mkdocs build --strict

lint: r .venv/.built .venv/.lint docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	cargo fmt --all --check
	cargo clippy --locked --quiet --all-targets -- -D warnings
	@# Loaded first, so that lintr knows the functions of the package's other files.
	PATH="$(CURDIR)/.renv/bin:$$PATH" LINTR_ERROR_ON_LINT=true Rscript \
		-e 'pkgload::load_all("r-wrapper", quiet = TRUE); lintr::lint_package("r-wrapper")'

bench-setup: .venv/.built .venv/.bench
	@$(call provide_r,$(R_PACKAGES) grf)
	@# Only its ACIC tables are read, and its own pins would downgrade pandas.
	$(INSTALL) --no-deps causallib

bench: bench-setup
	$(BIN)/python benchmarks/search.py
	$(BIN)/python benchmarks/rules.py
	$(BIN)/python benchmarks/designs.py
	$(BIN)/python benchmarks/default_speed.py
	$(BIN)/python benchmarks/trial_speed.py
	$(BIN)/python benchmarks/features.py --rows 1000 100000 --widths 20
	$(BIN)/python benchmarks/quality.py $(if $(IHDP),--ihdp $(IHDP))

.venv/.created:
	@$(call need,$(PYTHON),Python 3.11 or later)
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed.")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade "pip>=25.1"
	@touch $@

.venv/.built: .venv/.created constraints.txt $(BUILT_FROM)
	@$(call need,cargo,Rust from https://rustup.rs)
	@$(call need,cc,a C linker such as gcc or clang)
	$(INSTALL) --editable ".[examples]"
	@touch $@

.venv/.test .venv/.heavy .venv/.lint .venv/.docs .venv/.bench: .venv/.%: .venv/.created pyproject.toml constraints.txt
	$(INSTALL) --group $*
	@touch $@
