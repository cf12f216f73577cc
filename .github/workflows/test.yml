name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tiers:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The guests are made of Debian 12's packages, and the probe is loaded into the runner's kernel.
    # The toolchain is the one in clockcorr/probe/built-from.txt.
    container:
      image: rust:1.95.0-bookworm
      options: --privileged
    strategy:
      fail-fast: false
      matrix:
        tiers: ${{ fromJSON(github.event_name == 'schedule' && '["soak"]' || '["lint unit", "live readers installs", "guests"]') }}
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # It supplies actionlint.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # GitHub sets CI, so a test that cannot run here fails.
      - run: cargo xtask test ${{ matrix.tiers }}
