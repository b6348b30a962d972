name: tests and regression gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('benchmark/_options.py') }}
      - run: .ci/run
      - name: Show the gate's table
        if: always()
        run: |
          .tox/gate/bin/cbm-benchmark compare tests/gate-reference.json .tox/gate/tmp/run \
            --floor 0.03 >> "$GITHUB_STEP_SUMMARY" || true
