# Each target installs what it needs, apart from Rust, into the ignored folder .tools/.

CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
SOAK_START ?= 0
SOAK_SEEDS ?= 1000000
FUZZ_SEED ?= $(shell date +%s)
FUZZ_CASES ?= 20000
# Flags for the benchmark, as in `make bench ARGS="--contenders floor,standalone --measures burst --runs 1"`.
ARGS ?=
# Optimises our own code alone, which spares a second build of the dependencies. Overflow checks stay on.
OPTIMISED = $(foreach crate,model cache plan engine simulator,$(foreach setting,opt-level=2 debug-assertions=false, \
  --config profile.test.package.snapwarden-$(crate).$(setting)))
SIMULATE = $(CARGO) test --workspace $(OPTIMISED) --test simulator -- --ignored --nocapture

.PHONY: help quick test demo playground bench bench-schedule placements soak mutants fuzz dist tools control-plane
.PHONY: bench-fleet bench-rollback bench-files bench-hooks test-installs image

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

quick: ## Format, lint, unit tests and a short simulation, with no cluster
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- --deny warnings
	$(CARGO) test --workspace --lib
	$(CARGO) test --workspace --test simulator quick

test: tools ## Run every test
	$(CARGO) test --workspace
	$(SIMULATE) --skip soak --skip first_seed_that_fails
	@$(MAKE) --no-print-directory test-installs

test-installs: tools ## Build the images, and run each way to install them in pods; needs root on Linux
	@if unshare --mount true 2>/dev/null; then scripts/image; fi
	$(CARGO) test --workspace --test node installs:: -- --ignored

image: ## Build the Dockerfile's four images into target/images, as root; PULL=1 pulls its Rust image
	@scripts/install-tools buildah
	scripts/image $(if $(filter 1,$(PULL)),--pull)

demo: control-plane ## Take, explain, verify, restore, roll back, delete and schedule snapshots on a throwaway cluster
playground: control-plane ## Leave that cluster running for your own kubectl; with NODE=1 and root, it runs pods
playground: WITH_NODE = $(filter 1,$(NODE))
demo playground:
	$(if $(WITH_NODE),@scripts/install-tools node)
	$(CARGO) build --workspace
	@$(TARGET)/debug/testbed $@ $(if $(WITH_NODE),--node)

bench: control-plane ## Measure speed and cost; UPSTREAM_BIN=FOLDER adds external-snapshotter
	$(CARGO) build --workspace --release --bin snapwarden --bin testbed
	$(TARGET)/release/testbed bench $(ARGS)

bench-schedule: control-plane ## Measure what a schedule of 300 and of 3,000 PVCs costs the operator
	$(CARGO) build --workspace --release --bin snapwarden --bin testbed
	$(TARGET)/release/testbed bench-schedule $(ARGS)

bench-fleet: control-plane ## Measure the operator and status -A among 500 and 5,000 PVCs; ARGS=--schedule-run adds a run
	$(CARGO) build --workspace --release --bin snapwarden --bin kubectl-volumesnapshot --bin testbed
	$(TARGET)/release/testbed bench-fleet $(ARGS)

bench-rollback: tools ## Measure a rollback's downtime and swap, as root; ARGS="--baseline FOLDER" adds another release
	$(CARGO) build --workspace --release
	$(TARGET)/release/testbed bench-rollback $(ARGS)

bench-files: tools ## Measure cp and files on the node, as root; ARGS="--mib 1024" copies 1 GiB
	$(CARGO) build --workspace --release
	$(TARGET)/release/testbed bench-files $(ARGS)

bench-hooks: tools ## Measure how long hooks freeze a pod, as root; ARGS="--pods 50,200" for many pods
	$(CARGO) build --workspace --release
	$(TARGET)/release/testbed bench-hooks $(ARGS)

placements: ## Run the simulator on 3,000 seeds, and every placement of one and two faults
	$(SIMULATE) --skip soak --skip first_seed_that_fails

soak: ## Run the simulator on a million seeds
	SOAK_START=$(SOAK_START) SOAK_SEEDS=$(SOAK_SEEDS) $(SIMULATE) soak

mutants: ## Break each safety rule in turn, and show that the simulator notices
	@scripts/mutants

fuzz: ## Try the parsers on many more inputs, from a new seed
	PROPTEST_RNG_SEED=$(FUZZ_SEED) PROPTEST_CASES=$(FUZZ_CASES) $(CARGO) test --workspace --lib

dist: ## Build a release for this platform into dist/; DIST_BIN=FOLDER packs programs that are already built
	@scripts/install-tools control-plane helm
	$(if $(DIST_BIN),,$(CARGO) build --release --locked)
	DIST_BIN='$(or $(DIST_BIN),$(TARGET)/release)' scripts/dist

tools: ## Find or install the programs that the tests run
	@scripts/install-tools

control-plane:
	@scripts/install-tools control-plane
