name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # The script installs Debian packages.
    container:
      image: rust:1.100
      options: --init
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - run: rustup component add clippy rustfmt
      - run: .ci/run
