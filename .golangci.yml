version: "2"

run:
  timeout: 10m

linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - revive
    - unconvert
  exclusions:
    presets:
      - std-error-handling
  settings:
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
