version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - nilerr
    - rowserrcheck
    - unconvert
    - usestdlibvars
  exclusions:
    presets:
      - std-error-handling
    rules:
      # These names are deprecated for other programs only.
      - linters: [staticcheck]
        text: "SA1019: .* It serves mcpsonde's own packages"
formatters:
  enable:
    - gofmt
