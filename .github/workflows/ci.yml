name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.8", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      HERMES_USAGE_TEST_PACKAGING: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m unittest discover -s tests

  hermes:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"  # the newest that Hermes 0.19.0 runs on
      - run: |
          python -m venv "$RUNNER_TEMP/hermes"
          "$RUNNER_TEMP/hermes/bin/pip" install hermes-agent==0.19.0
      - run: python -m unittest discover -s tests
        env:
          HERMES_USAGE_TEST_HERMES: ${{ runner.temp }}/hermes/bin/hermes
          HERMES_USAGE_TEST_CRONTAB: "1"

  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - run: python -m pip install ruff mypy
      - run: ruff check .
      - run: mypy --strict
