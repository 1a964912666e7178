version: "2"

run:
  timeout: 10m

linters:
  default: standard
  enable:
    - depguard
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
    depguard:
      # A package imports only those before it in the order:
      # kernels, device, collective, eager, tape, parallel, train, bench.
      rules:
        kernels:
          files: ["${base-path}/kernels/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/device, desc: it is built on kernels}
            - {pkg: github.com/pdev/pdev/collective, desc: it is built on kernels}
            - {pkg: github.com/pdev/pdev/eager, desc: it is built on kernels}
            - {pkg: github.com/pdev/pdev/tape, desc: it is built on kernels}
            - {pkg: github.com/pdev/pdev/parallel, desc: it is built on kernels}
            - {pkg: github.com/pdev/pdev/train, desc: it is built on kernels}
            - {pkg: github.com/pdev/pdev/bench, desc: it is built on kernels}
        device:
          files: ["${base-path}/device/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/collective, desc: it is built on device}
            - {pkg: github.com/pdev/pdev/eager, desc: it is built on device}
            - {pkg: github.com/pdev/pdev/tape, desc: it is built on device}
            - {pkg: github.com/pdev/pdev/parallel, desc: it is built on device}
            - {pkg: github.com/pdev/pdev/train, desc: it is built on device}
            - {pkg: github.com/pdev/pdev/bench, desc: it is built on device}
        collective:
          files: ["${base-path}/collective/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/eager, desc: it is built on collective}
            - {pkg: github.com/pdev/pdev/tape, desc: it is built on collective}
            - {pkg: github.com/pdev/pdev/parallel, desc: it is built on collective}
            - {pkg: github.com/pdev/pdev/train, desc: it is built on collective}
            - {pkg: github.com/pdev/pdev/bench, desc: it is built on collective}
        eager:
          files: ["${base-path}/eager/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/tape, desc: it is built on eager}
            - {pkg: github.com/pdev/pdev/parallel, desc: it is built on eager}
            - {pkg: github.com/pdev/pdev/train, desc: it is built on eager}
            - {pkg: github.com/pdev/pdev/bench, desc: it is built on eager}
        tape:
          files: ["${base-path}/tape/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/parallel, desc: it is built on tape}
            - {pkg: github.com/pdev/pdev/train, desc: it is built on tape}
            - {pkg: github.com/pdev/pdev/bench, desc: it is built on tape}
        parallel:
          files: ["${base-path}/parallel/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/train, desc: it is built on parallel}
            - {pkg: github.com/pdev/pdev/bench, desc: it is built on parallel}
        train:
          files: ["${base-path}/train/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/bench, desc: it is built on train}
        train-on-the-public-api:
          files: ["${base-path}/train/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/internal/runtime/op, desc: train uses the runtime as any user does}
            - {pkg: github.com/pdev/pdev/internal/runtime/mesh, desc: train uses the runtime as any user does}
            - {pkg: github.com/pdev/pdev/internal/runtime/graph, desc: train uses the runtime as any user does}
            - {pkg: github.com/pdev/pdev/internal/runtime/plan, desc: train uses the runtime as any user does}
        examples:
          files: ["${base-path}/examples/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/internal, desc: examples use the public API alone}
        library:
          files: ["!${base-path}/cmd/**", "!${base-path}/examples/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/collective/mpi, desc: it makes a binary dynamic}
            - {pkg: github.com/spf13/cobra, desc: it belongs to the command}
            - {pkg: gonum.org/v1/plot, desc: it belongs to the command}
        # Within internal/, a package imports only those listed for it.
        helpers:
          files: ["${base-path}/internal/system/**", "${base-path}/internal/message/**", "${base-path}/internal/iface/**", "${base-path}/internal/runtime/philox/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
        array:
          files: ["${base-path}/internal/runtime/array/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/device
            - github.com/pdev/pdev/internal/message
            - github.com/pdev/pdev/internal/system/
        op:
          files: ["${base-path}/internal/runtime/op/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/collective$
            - github.com/pdev/pdev/kernels
            - github.com/pdev/pdev/internal/runtime/array
        loop:
          files: ["${base-path}/internal/runtime/loop/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/kernels
            - github.com/pdev/pdev/internal/runtime/array
            - github.com/pdev/pdev/internal/runtime/op
        layout:
          files: ["${base-path}/internal/runtime/layout/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/collective$
            - github.com/pdev/pdev/device
            - github.com/pdev/pdev/internal/runtime/array
            - github.com/pdev/pdev/internal/runtime/op
        split:
          files: ["${base-path}/internal/runtime/split/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/collective$
            - github.com/pdev/pdev/internal/runtime/array
            - github.com/pdev/pdev/internal/runtime/layout
            - github.com/pdev/pdev/internal/runtime/op
        mesh:
          files: ["${base-path}/internal/runtime/mesh/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/collective$
            - github.com/pdev/pdev/device
            - github.com/pdev/pdev/kernels
            - github.com/pdev/pdev/internal/runtime/array
            - github.com/pdev/pdev/internal/runtime/layout
            - github.com/pdev/pdev/internal/runtime/loop
            - github.com/pdev/pdev/internal/runtime/op
            - github.com/pdev/pdev/internal/runtime/split
        graph:
          files: ["${base-path}/internal/runtime/graph/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/collective$
            - github.com/pdev/pdev/internal/message
            - github.com/pdev/pdev/internal/runtime/array
            - github.com/pdev/pdev/internal/runtime/layout
            - github.com/pdev/pdev/internal/runtime/mesh
            - github.com/pdev/pdev/internal/runtime/op
            - github.com/pdev/pdev/internal/runtime/split
        plan:
          files: ["${base-path}/internal/runtime/plan/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/collective$
            - github.com/pdev/pdev/internal/runtime/array
            - github.com/pdev/pdev/internal/runtime/graph
            - github.com/pdev/pdev/internal/runtime/layout
            - github.com/pdev/pdev/internal/runtime/mesh
            - github.com/pdev/pdev/internal/runtime/op
            - github.com/pdev/pdev/internal/runtime/split
        placement:
          files: ["${base-path}/internal/runtime/placement/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/collective$
            - github.com/pdev/pdev/eager
            - github.com/pdev/pdev/internal/runtime/array
            - github.com/pdev/pdev/internal/runtime/layout
            - github.com/pdev/pdev/internal/runtime/mesh
            - github.com/pdev/pdev/internal/runtime/op
            - github.com/pdev/pdev/internal/runtime/split
        cluster:
          files: ["${base-path}/internal/cluster/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/collective$
            - github.com/pdev/pdev/device
            - github.com/pdev/pdev/kernels
            - github.com/pdev/pdev/internal/cluster/
            - github.com/pdev/pdev/internal/message
            - github.com/pdev/pdev/internal/runtime/array
        format:
          files: ["${base-path}/internal/format/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pdev/pdev/, desc: imports run one way; see docs/architecture.md}
          allow:
            - github.com/pdev/pdev/device
            - github.com/pdev/pdev/kernels
            - github.com/pdev/pdev/internal/format
            - github.com/pdev/pdev/internal/message
            - github.com/pdev/pdev/internal/runtime/array
            - github.com/pdev/pdev/internal/runtime/op
        product:
          files: ["!${base-path}/internal/testing/**", "!$test"]
          deny:
            - {pkg: github.com/pdev/pdev/internal/testing, desc: it is for tests}

formatters:
  enable:
    - gofmt
