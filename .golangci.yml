version: "2"

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        # An application that imports only these packages compiles no Kafka, binlog, Prometheus or
        # embedded-server code. Their tests count too: test imports land in the application's go.sum.
        # The lists name what is allowed, so that nothing heavy arrives through another of our packages.
        event:
          list-mode: strict
          files: ["${base-path}/event/**"]
          allow:
            - $gostd
            - github.com/unstale/unstale/event
            - github.com/go-json-experiment/json
            - pgregory.net/rapid
        outbox-and-cache:
          list-mode: strict
          files: # every one of our packages that is allowed below, but for event, which has its own rule
            - "${base-path}/cache/**"
            - "${base-path}/outbox/**"
            - "${base-path}/retry/**"
            - "${base-path}/internal/bloom/**"
            - "${base-path}/internal/keyspace/**"
            - "${base-path}/internal/unrepeated/**"
          allow:
            - $gostd
            - github.com/unstale/unstale/cache
            - github.com/unstale/unstale/event
            - github.com/unstale/unstale/outbox
            - github.com/unstale/unstale/internal/bloom
            - github.com/unstale/unstale/internal/keyspace
            - github.com/unstale/unstale/internal/unrepeated
            - github.com/unstale/unstale/retry
            - github.com/cenkalti/backoff/v4
            - github.com/cespare/xxhash/v2
            - github.com/go-json-experiment/json
            - github.com/go-sql-driver/mysql
            - github.com/maypok86/otter/v2
            - github.com/sony/gobreaker/v2
            - golang.org/x/time/rate
            - github.com/redis/go-redis/v9
            - go.uber.org/goleak
            - golang.org/x/sync
            - gorm.io/driver/mysql
            - gorm.io/gorm
            - pgregory.net/rapid
    errcheck:
      exclude-functions: # their errors leave nothing to do, or come back from another call
        - (*database/sql.Rows).Close
        - (*database/sql.Tx).Rollback
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'
      - linters: [unparam] # a test helper's arguments document the test, even when they never vary
        path: _test\.go

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
