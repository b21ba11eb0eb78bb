# Copy to .github/workflows/ in a repository that has your Pulumi project and the cluster's manifests.
# It takes the steps that are certshift's, and keeps one pull request open with the step that is Git's.
name: certshift pull request

on:
  push: # A new policy or route may make the open pull request unsafe.
    branches: [main]
  schedule:
    - cron: "7,37 * * * *"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

defaults:
  run:
    shell: bash

jobs:
  next-step:
    if: github.ref == 'refs/heads/main'
    strategy:
      max-parallel: 1
      fail-fast: false
      matrix:
        include:
          - {stack: staging, manifests: clusters/staging}
          - {stack: prod, manifests: clusters/prod}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    environment: ${{ matrix.stack }}
    # The same group as in certshift.yaml, so that one `pulumi up` runs at a time.
    concurrency:
      group: certshift-${{ matrix.stack }}-${{ github.ref }}
      cancel-in-progress: false
    env:
      STACK: ${{ matrix.stack }}
      MANIFESTS: ${{ matrix.manifests }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: main
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: pulumi/actions@v7
        with:
          pulumi-version: 3.277.0
      - name: Install
        run: python -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - name: Deploy, and offer the next commit
        env:
          GH_TOKEN: ${{ github.token }}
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
          # After a failure the open pull request may no longer be safe, so the rest runs too.
          code=0
          pulumi up --yes "${flags[@]}" || code=$?

          branch="certshift/$STACK" body="$RUNNER_TEMP/body.md"
          .venv/bin/certshift patch "stacks/Pulumi.$STACK.yaml" --repo "$MANIFESTS" > "$body" || code=$?
          cat "$body" >> "$GITHUB_STEP_SUMMARY"
          open=$(gh pr list --head "$branch" --state open --json number --jq '.[].number')
          if git diff --quiet -- "$MANIFESTS"; then
            [ -z "$open" ] || gh pr close "$open" --comment "This step is no longer offered. Do not merge it."
            exit "$code"
          fi

          title="$STACK: $(head -n 1 "$body" | cut -c 3-)"
          git -c user.name=certshift -c user.email=certshift@users.noreply.github.com \
            commit --quiet --message "$title" -- "$MANIFESTS"
          # A push of the same files would dismiss the reviews.
          if ! { git fetch --quiet --depth 1 origin "$branch" && git diff --quiet FETCH_HEAD HEAD -- "$MANIFESTS" \
            && [ -n "$open" ]; }; then
            git push --quiet --force origin "HEAD:refs/heads/$branch"
          fi
          if [ -n "$open" ]; then
            gh pr edit "$open" --title "$title" --body-file "$body"
          else
            gh pr create --base main --head "$branch" --title "$title" --body-file "$body"
          fi
          exit "$code"
