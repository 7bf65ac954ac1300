name: Firsthand check
description: >-
  Says which witnessed runs wrote a pull request and whether its tests passed, from the signed statements in
  its git notes. It needs no ledger, and runs none of the pull request's code.

inputs:
  trust:
    description: The path of the trust file in the base branch.
    default: .firsthand/trust.json
  rules:
    description: The path of the rules file in the base branch. It is used if it is there.
    default: .firsthand/rules.toml
  tests:
    description: A command that must have been witnessed passing on exactly the pull request's files.
    default: ""
  require-witnessed:
    description: With `true`, the check fails if a new line was written by no run.
    default: "false"

runs:
  using: composite
  steps:
    - name: Install Firsthand
      shell: bash
      working-directory: ${{ runner.temp }}
      run: |
        source="$GITHUB_ACTION_PATH/../.."
        python3 -m venv firsthand
        firsthand/bin/pip install --quiet --constraint "$source/constraints.txt" "$source"
    - name: Check the pull request
      shell: bash
      env:
        BASE_BRANCH: ${{ github.event.pull_request.base.ref }}
        HEAD_COMMIT: ${{ github.event.pull_request.head.sha }}
        FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository && github.event.pull_request.head.repo.clone_url || '' }}
        TRUST: ${{ inputs.trust }}
        RULES: ${{ inputs.rules }}
        TESTS: ${{ inputs.tests }}
        REQUIRE_WITNESSED: ${{ inputs.require-witnessed }}
      run: PATH="$RUNNER_TEMP/firsthand/bin:$PATH" bash "$GITHUB_ACTION_PATH/check.sh"
