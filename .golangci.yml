version: "2"
run:
  build-tags: [cluster]
  timeout: 15m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nolintlint, revive, testifylint, unconvert]
  exclusions:
    generated: lax
    presets: [std-error-handling]
  settings:
    testifylint:
      disable: [require-error, go-require, float-compare]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/settle/settle]
