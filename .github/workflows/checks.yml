name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    container:
      image: mambaorg/micromamba:2-debian12
      options: --user root --init --shm-size 2g
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
