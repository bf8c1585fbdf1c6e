SERVERS := internal/testenv/servers/servers
WITH_SERVERS := internal/testenv/with-servers
LINTER_VERSION := 2.12.2
LINTER_HOME := $(or $(SERVERS_CACHE),$(HOME)/.cache/dimflow)/golangci-lint-$(LINTER_VERSION)

.PHONY: test lint api portable test-install chaos test-long test-mysql-versions test-phoenix-5.0 bench servers-up servers-down

# Every test but the long ones, on the real servers, with the race detector.
# The tests start many JVMs, and none lives long enough to repay its optimising compiler.
test:
	JAVA_TOOL_OPTIONS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' $(WITH_SERVERS) go test -race -vet=off -count=1 -timeout 30m ./...

# The linter's cache names files by their path, so another checkout's entries would give false findings.
lint: export GOLANGCI_LINT_CACHE := $(LINTER_HOME)/cache$(CURDIR)
lint: $(LINTER_HOME)/bin/golangci-lint
	go build ./...
	go vet ./...
	go mod tidy -diff
	go test -count=1 ./.ci/api
	$< run ./...

$(LINTER_HOME)/bin/golangci-lint:
	micromamba create -q -y -p $(LINTER_HOME) -c conda-forge golangci-lint=$(LINTER_VERSION)

# Rewrites the record of the exported names, and counts them.
api:
	go test -count=1 -v -run TestTheRecordIsCurrent ./.ci/api -update

# The module builds without cgo on every system that it supports.
portable:
	for os in linux darwin windows; do for arch in amd64 arm64; do \
	  CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build ./... || exit; done; done

test-install:
	internal/testenv/as-a-user

chaos:
	DIMFLOW_TEST_LONG=1 $(WITH_SERVERS) go test -count=1 -timeout 1h -v -run 'TestChaos|TestRandomDDL' ./examples/dimsink

test-long:
	DIMFLOW_TEST_LONG=1 $(WITH_SERVERS) go test -count=1 -timeout 2h -p 1 ./...

test-mysql-versions:
	internal/testenv/mysql-versions

test-phoenix-5.0:
	internal/testenv/phoenix-5.0

# Ours beside the peers: see docs/performance.md. Flink CDC cannot read MySQL 8.4.
# MySQL's flags only speed up the loading of the input.
bench:
	MYSQL_VERSION=8.0.33 MYSQL_FLAGS='--sync-binlog=0 --innodb-flush-log-at-trx-commit=0' \
	  $(WITH_SERVERS) go run ./internal/bench $(BENCH_FLAGS)

servers-up:
	$(SERVERS) up
	@$(SERVERS) env

servers-down:
	$(SERVERS) down
