version: "2"

run:
  timeout: 10m

linters:
  default: standard
  enable:
    - errorlint
    - lll
    - misspell
    - revive
    - unconvert
  exclusions:
    presets:
      - std-error-handling
  settings:
    lll:
      line-length: 120
      tab-width: 4
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: var-naming

formatters:
  enable:
    - gofmt
