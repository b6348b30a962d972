name: contributed rows

# It runs a contributor's plugin, so it has no secret and can write nothing.
on:
  pull_request:
    paths: ["leaderboard/_published/self_reported/*.json.gz", "docs/contributed/*.py"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: |
            data/derma
            ~/.cache/cbm-benchmark
            ~/.cache/huggingface
          key: suite-${{ hashFiles('benchmark/_runner/assets/core-*.toml') }}
      - name: Make room for torch and HAM10000
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: python -m pip install -c constraints.txt .
      - name: Validate, rerun one seed and print the table
        shell: bash
        run: |
          git diff --name-only --diff-filter=d HEAD^ -- \
            'leaderboard/_published/self_reported/*.json.gz' 'docs/contributed/*.py' |
            sed -E 's|.*/||; s/\.(json\.gz|py)$//' | sort -u |
            xargs -r -d '\n' -n 1 .ci/check-rows | tee -a "$GITHUB_STEP_SUMMARY"
