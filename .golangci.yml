version: "2"
run:
  build-tags: [install]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        core:
          files: [$all, "!**/module/**", "!**/caddyfile/**", "!**/internal/cli/**", "!**/cmd/**"]
          deny:
            - pkg: github.com/caddyserver
              desc: only module, caddyfile, internal/cli and cmd import Caddy
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/bonafide-webhooks]
