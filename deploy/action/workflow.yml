# Copy this file to .github/workflows/firsthand.yml, and copy Firsthand's source to vendor/firsthand or name
# your own copy of its repository in `uses`, as OWNER/REPOSITORY/deploy/action@COMMIT.
name: Firsthand

# With this event the workflow is never the pull request's own, so a pull request cannot relax its check.
# Add no step that runs the pull request's code.
on:
  pull_request_target:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: ./vendor/firsthand/deploy/action
        with:
          tests: pytest -q
