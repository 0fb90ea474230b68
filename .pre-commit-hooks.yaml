- id: cmr-verify
  name: cmr-verify
  description: Run the checks of [tool.cmr-verify] in pyproject.toml
  entry: cmr-verify check --strict
  language: python
  pass_filenames: false
  always_run: true  # A rulebook or an included file may have any name, or have been deleted.
