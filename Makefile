# `test`, `lint`, `docs`, `soak` and `live` need only Rust. `e2e` and `bench` install programs into .tools/ with micromamba.

CORPUS ?= ../shared
TOOLS := .tools
CLI_TESTS := cargo test --locked --test cli

.PHONY: test lint docs corpus quirks soak bench e2e alerts

# A test spends much of its time waiting for the simulated proxies, so four run on each core.
test corpus quirks: export RUST_TEST_THREADS ?= $(shell echo $$((4 * $$(getconf _NPROCESSORS_ONLN))))

test:
	cargo test --locked --no-fail-fast

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings

# Rewrites the generated pages under docs/.
docs:
	UPDATE_DOCS=1 $(CLI_TESTS) -- docs:: the_published_schema

# Other people's manifests, and recordings of kubemci, from the folder CORPUS.
corpus:
	CORPUS="$(CORPUS)" $(CLI_TESTS) -- --ignored corpus::

# The long kill tests: shares, previews and schemes under each of the simulator's quirks, and every kind of takeover.
quirks:
	$(CLI_TESTS) --release -- --ignored managed::kills:: takeover::kills::

# Random commands under random faults. Optimised, because tracing after every write is most of its work.
soak:
	$(CLI_TESTS) --release -- --ignored --nocapture soak::

# The rules in deploy/alerts.yaml. Needs promtool, which comes with Prometheus.
alerts:
	promtool test rules testdata/alerts-test.yaml

# The release binary beside Terraform.
bench: $(TOOLS)/terraform/installed
	cargo bench --locked --bench speed

# A static Linux binary with its completions and man pages, in an archive under target/dist. For musl, install that
# target with rustup and pass DIST_TARGET=x86_64-unknown-linux-musl.
CARGO ?= cargo
DIST_TARGET ?= $(shell rustc --print host-tuple)
BUILD_DIR = $(abspath $(or $(CARGO_TARGET_DIR),target))
.PHONY: dist check-install

# Naming the target keeps the flag away from procedural macros, which cannot be static.
dist:
	RUSTFLAGS="$(RUSTFLAGS) -C target-feature=+crt-static" $(CARGO) build --locked --release --bin mci --target $(DIST_TARGET)
	scripts/archive.sh "$(BUILD_DIR)/$(DIST_TARGET)/release/mci" $(DIST_TARGET) "$(BUILD_DIR)/dist"

# Installs from that archive, from `cargo package` and from a git URL, and runs `mci demo` from each.
check-install: dist
	CARGO="$(CARGO)" scripts/check-install.sh "$(BUILD_DIR)/dist" "$(BUILD_DIR)"

# Real API servers, real kubectl and gcloud, and Google's discovery documents.
e2e: $(TOOLS)/kubernetes/installed $(TOOLS)/kubectl/installed $(TOOLS)/gcloud/installed $(TOOLS)/discovery/installed
	CORPUS="$(CORPUS)" $(CLI_TESTS) -- --ignored e2e::

$(TOOLS)/kubernetes/installed: PACKAGES := kubernetes-server etcd
$(TOOLS)/kubectl/installed: PACKAGES := kubernetes-client
$(TOOLS)/gcloud/installed: PACKAGES := google-cloud-sdk pip
$(TOOLS)/terraform/installed: PACKAGES := terraform terraform-provider-google
$(TOOLS)/shellcheck/installed: PACKAGES := shellcheck

$(TOOLS)/%/installed:
	@command -v micromamba >/dev/null || { echo "micromamba is needed to install $(PACKAGES) from conda-forge." \
		"Install it, put it on the PATH, and run this again." >&2; exit 1; }
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix "$(abspath $(@D))" --override-channels --channel conda-forge $(PACKAGES)
	touch $@

# Google's Python client ships the documents. Nothing else of it is used.
$(TOOLS)/discovery/installed: | $(TOOLS)/gcloud/installed
	rm -rf $(@D)
	$(TOOLS)/gcloud/bin/python -m pip install --quiet --no-deps --no-compile --only-binary :all: \
		--root-user-action ignore --target $(@D) google-api-python-client
	touch $@

# Acceptance tests in a real project; see docs/live.md. Only the command line counts, never a variable of the shell.
.PHONY: live live-clean live-quirks
typed = $(if $(filter command line,$(origin $1)),$(value $1))
live live-clean: export MCI_LIVE_PROJECT := $(call typed,PROJECT)
live live-clean: export MCI_LIVE_CLUSTERS := $(call typed,CLUSTERS)
live: export MCI_LIVE_CONFIRM := $(call typed,CONFIRM)
live: export MCI_LIVE_SANDBOX := $(call typed,SANDBOX)
live-clean: export MCI_LIVE_PREFIX := $(call typed,PREFIX)

live:
	$(CLI_TESTS) -- --ignored --nocapture --quiet --exact live::entry::run

live-clean:
	$(CLI_TESTS) -- --ignored --nocapture --quiet --exact live::entry::clean

# The whole of `make live` in the sandbox under each switch, and killed at many points.
quirks: live-quirks
live-quirks:
	$(CLI_TESTS) --release -- --ignored live::tests::
