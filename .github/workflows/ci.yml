name: tests and regression gate

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  tox:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('benchmark/_inputs/presets.py') }}
      - name: Make room for two builds of torch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: .ci/run
      - run: .venv/bin/tox -e gate
      - name: Show the gate's table
        if: always()
        run: |
          .tox/gate/bin/cbm-benchmark compare tests/gate-reference.json .tox/gate/tmp/run \
            --floor 0.03 >> "$GITHUB_STEP_SUMMARY" || true

  # The main job on what users get today. The weekly run catches a library's release that breaks it.
  versions:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.13", env: newest }
          - { os: macos-latest, python: "3.13", env: newest }
          - { os: windows-latest, python: "3.13", env: newest }
          - { os: ubuntu-latest, python: "3.11", env: lowest }
          - { os: ubuntu-latest, python: "3.11", env: firefox }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ runner.os }}-${{ hashFiles('benchmark/_inputs/presets.py') }}
      - if: matrix.env == 'lowest'
        run: sudo apt-get update && sudo apt-get install -y texlive-latex-recommended
      - run: python -m pip install tox tox-uv
      - run: python -m tox -e ${{ matrix.env }}
