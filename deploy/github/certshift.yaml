# Copy to .github/workflows/ in the repository of your Pulumi project. docs/pipelines.md lists the secrets.
name: certshift

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 5 * * *" # Deploys, which mends what has drifted, such as a policy's copy.
    - cron: "17 6 * * *" # Reports what is still wrong.
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    if: github.event.schedule != '17 6 * * *'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: python -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - name: Check
        run: .venv/bin/certshift check stacks

  # Comments on a pull request with what it would do. The credentials only read, and there is no Pulumi state.
  plan:
    needs: check
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    strategy:
      fail-fast: false
      matrix:
        stack: [staging, prod]
    runs-on: ubuntu-latest
    timeout-minutes: 15
    environment: ${{ matrix.stack }}-status
    permissions:
      contents: read
      pull-requests: write
    env:
      STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: .base
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: python -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - name: Plan
        env:
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
        run: |
          export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
          (umask 077 && printenv KUBECONFIG_TEXT > "$KUBECONFIG")
          file="stacks/Pulumi.$STACK.yaml"
          flags=(--output markdown)
          if [ -f ".base/$file" ]; then
            flags+=(--base ".base/$file")
          fi
          # 1 means that an entry would be held, which the comment shows.
          .venv/bin/certshift plan "$file" "${flags[@]}" > "$RUNNER_TEMP/plan.md" || [ $? = 1 ]
      - name: Comment
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          cd "$RUNNER_TEMP"
          cat plan.md >> "$GITHUB_STEP_SUMMARY"
          # GitHub refuses a longer comment. Half a line could end inside an escape, so only whole lines are kept.
          awk '(size += length + 1) > 60000 { print "\nThe summary of this run has the rest."; exit } 1' plan.md > comment.md
          gh pr comment "$PULL_REQUEST" --body-file comment.md

  # On a pull request this previews. On main it deploys, one stack after the other, and stops at the first failure.
  pulumi:
    needs: check
    if: >-
      (github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository)
      || (github.event_name != 'pull_request' && github.ref == 'refs/heads/main')
    strategy:
      max-parallel: 1
      matrix:
        stack: [staging, prod]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    environment: ${{ matrix.stack }}
    concurrency:
      group: certshift-${{ matrix.stack }}-${{ github.ref }}
      cancel-in-progress: false
    env:
      STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: pulumi/actions@v7
        with:
          pulumi-version: 3.277.0
      - name: Install
        run: python -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - name: Preview or deploy
        env:
          DEPLOY: ${{ github.event_name != 'pull_request' }}
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: |
          export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
          (umask 077 && printenv KUBECONFIG_TEXT > "$KUBECONFIG")
          flags=(--stack "$STACK" --non-interactive --policy-pack policies)
          if [ -f "stacks/policy.$STACK.json" ]; then
            flags+=(--policy-pack-config "stacks/policy.$STACK.json")
          fi
          if [ "$DEPLOY" = true ]; then
            pulumi up --yes "${flags[@]}"
          else
            pulumi preview "${flags[@]}"
          fi

  status:
    if: github.event.schedule == '17 6 * * *'
    strategy:
      fail-fast: false
      matrix:
        stack: [staging, prod]
    runs-on: ubuntu-latest
    timeout-minutes: 15
    environment: ${{ matrix.stack }}-status
    env:
      STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: python -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - name: Status
        env:
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
        run: |
          export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
          (umask 077 && printenv KUBECONFIG_TEXT > "$KUBECONFIG")
          .venv/bin/certshift status "stacks/Pulumi.$STACK.yaml"
