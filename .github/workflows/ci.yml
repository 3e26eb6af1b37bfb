name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  # Everything that a change must pass, on the distribution whose packages it names.
  check:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - run: apt-get update -qq && apt-get install -y -qq curl gcc git python3-venv
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95
        with:
          components: clippy, rustfmt
      - run: .ci/run

  platform:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      # Tests that need an emulator or a cross compiler skip here, since `check` runs them.
      - run: CI=false cargo test --locked
      - run: .ci/wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95
      - run: cargo package --locked --workspace --exclude stripmine-tests --exclude stripmine-python
      - run: pipx run maturin sdist --out dist
      - run: python3 -m venv "$RUNNER_TEMP/user" && "$RUNNER_TEMP/user/bin/pip" install dist/*.tar.gz
      - run: '"$RUNNER_TEMP/user/bin/stripmine" run examples/dot.loop --verify'
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz
