name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        steps: ['', targets tsan]
    container:
      # The oldest Rust that spanlock supports, on the Debian whose packages the steps name.
      image: rust:1.95-bookworm
      # For the tests that lock memory or call `unshare`, and for ThreadSanitizer's `personality`.
      options: --cap-add IPC_LOCK --security-opt seccomp=unconfined
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: rustup component add clippy rustfmt
      - run: .ci/run ${{ matrix.steps }}
