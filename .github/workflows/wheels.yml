# Builds and tries the wheels and the sdist. They are kept as artifacts; nothing is published.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: "2_28"
          rust-toolchain: stable
      - name: Install the OpenMP that LightGBM's wheel needs
        if: runner.os == 'macOS'
        run: brew install libomp
      # A later Python than the one that built it, since one abi3 wheel must serve them all.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: .ci/smoke dist/*.whl
      - uses: actions/upload-artifact@v5
        with:
          name: wheel-${{ matrix.os }}
          path: dist
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - run: .ci/smoke dist/*.tar.gz
      - uses: actions/upload-artifact@v5
        with:
          name: sdist
          path: dist
          if-no-files-found: error
