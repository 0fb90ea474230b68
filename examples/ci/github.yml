# Save as .github/workflows/cmr-verify.yml, and put in the repository where you keep cmr-verify.
# The action runs the checks of [tool.cmr-verify] in pyproject.toml. A vacuous property fails.
name: cmr-verify
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/REPOSITORY@COMMIT
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: cmr-reports
          path: cmr-reports
