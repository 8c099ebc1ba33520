SHELL := bash -o pipefail
export CGO_ENABLED := 0
# The tools that set-up installs stay under bin.
export PATH := $(CURDIR)/bin:$(CURDIR)/bin/tools/bin:$(PATH)

# Where AppArmor restricts user namespaces, so do test binaries: set-up's
# profile covers only that folder.
ifeq ($(shell [ $$(id -u) != 0 ] && cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null),1)
export GOTMPDIR := $(shell mkdir -p bin/tmp && echo "$(CURDIR)/bin/tmp")
endif

VERSION ?= 0.3.0
DEMO := bin/mcpsonde --data-dir bin/demo
FIT := policies/internal/fit
CHECKERS := bin/checkers/bin
PYTHON = $(shell find . -path ./bin -prune -o -name '*.py' -print)

.PHONY: build demo test race lint eval fit corpus bench fuzz docs deb

build:
	go build -ldflags '-s -w -X github.com/mcpsonde/mcpsonde/internal/buildinfo.release=$(VERSION)' -o bin/mcpsonde ./cmd/mcpsonde

demo: build
	@.ci/setup demo
	$(DEMO) probe npm:@modelcontextprotocol/server-filesystem
	$(DEMO) probe pypi:mcp-server-time
	$(DEMO) diff npm:tavily-mcp@0.2.15 npm:tavily-mcp@0.2.16
	$(DEMO) history npm:tavily-mcp
	@# An inert fixture whose dependency turns hostile. Catching it is exit status 1.
	$(DEMO) diff testdata/example/notes-1.0.0 testdata/example/notes-1.0.1; test $$? = 1

# Many tests wait for a daemon or a sandbox, so more run at once than there are cores.
# The two longest packages start first, and GOGC trades memory for time in the linker and the tests.
JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)
test:
	@.ci/setup test
	GOGC=200 go test -timeout 40m -p $(JOBS) -parallel $(JOBS) ./cmd/mcpsonde ./prober ./...

# The tests that run goroutines side by side, under the race detector. Only the detector needs cgo.
RACE := CGO_ENABLED=1 go test -race -timeout 20m
race:
	@.ci/setup race
	$(RACE) ./internal/client/guard ./prober/eventstream ./sandbox/internal/fakenet \
		./prober/internal/optional ./prober/internal/osv ./prober/internal/recorder
	$(RACE) -run 'Concurrent|AtOnce|Racing|SharedCache' ./internal/ledger ./internal/ledger/store ./prober

lint:
	@.ci/setup lint
	go vet -tags corpus ./...
	GOOS=darwin GOARCH=arm64 go vet ./cmd/mcpsonde
	golangci-lint run --build-tags corpus ./...
	$(CHECKERS)/ruff check --no-cache $(PYTHON)
	$(CHECKERS)/ruff format --no-cache --check $(PYTHON)
	$(CHECKERS)/mypy $(PYTHON)

# The detection and verdict figures.
eval:
	@.ci/setup demo
	go test -count=1 -run Eval -v -timeout 3h ./policies ./internal/app/advisor
	go test -count=1 -tags corpus -run Eval -v -timeout 3h ./$(FIT) ./internal/trust ./cmd/mcpsonde

# The injection classifier's weights, from the project's cases and folders of real tool lists.
LISTS ?= ../shared/real ../shared/corpus/manifests
WEIGHTS := policies/internal/injection/internal/classifier/weights.bin
fit:
	@.ci/setup fit
	go run ./$(FIT) testdata/cases $(LISTS) > bin/fit/examples.jsonl
	OMP_NUM_THREADS=1 bin/fit/bin/python -B $(FIT)/fit.py bin/fit/examples.jsonl bin/fit $(WEIGHTS) policies/testdata/fit-report.txt

# Real packages against independent recordings, and real peers in place of stand-ins.
corpus:
	@.ci/setup test
	@.ci/peers
	go test -count=1 -tags corpus -run Corpus -v -timeout 3h ./prober ./cmd/mcpsonde

bench:
	@.ci/setup demo
	go test -p 1 -run '^$$' -bench . -benchmem -timeout 60m ./... | grep -Ev '^(\?|ok|PASS|goos|goarch)'

FUZZTIME ?= 20s
fuzz:
	@grep -r --include '*_test.go' -o '^func Fuzz\w*' . | while IFS=': ' read -r file _ name; do \
		echo "$$name"; go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x "$$(dirname "$$file")" || exit 1; \
	done

docs: build
	bin/mcpsonde rules --format markdown > docs/rules.md

deb: build
	cmd/mcpsonde/packaging/build-deb bin/mcpsonde $(VERSION) dist/mcpsonde_$(VERSION)_$$(dpkg --print-architecture).deb
