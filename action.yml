name: cmr-verify
description: Prove properties of a Concept-based Memory Reasoner's rulebook

inputs:
  rulebook:
    description: The rulebook. Without it, the checks of [tool.cmr-verify] in pyproject.toml are run.
    default: ""
  properties:
    description: The property files, one to a line.
    default: ""
  options:
    description: Further options of cmr-verify check, separated by spaces.
    default: ""
  working-directory:
    description: The folder that the other paths are relative to.
    default: .
  reports:
    description: The folder for report.html, report.json, report.md, report.sarif and junit.xml.
    default: cmr-reports
  python-version:
    description: The Python that runs the verifier. The job's own Python is left as it is.
    default: "3.12"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false # The job's later steps keep their own Python.

    - name: Install cmr-verify from this action's repository
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # In a container this Python is not where it was built for, and cannot find libpython.
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -m venv "$RUNNER_TEMP/cmr-verify"
        "$RUNNER_TEMP/cmr-verify/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    - name: Check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        RULEBOOK: ${{ inputs.rulebook }}
        PROPERTIES: ${{ inputs.properties }}
        OPTIONS: ${{ inputs.options }}
        REPORTS: ${{ inputs.reports }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        arguments=(--strict)
        read -r -d '' -a options <<< "$OPTIONS" || true
        for option in "${options[@]}"; do arguments+=("$option"); done
        for report in html=report.html json=report.json markdown=report.md sarif=report.sarif junit=junit.xml; do
          arguments+=(--report "${report%=*}=$REPORTS/${report#*=}")
        done
        arguments+=(--)
        while read -r file; do
          if [ -n "$file" ]; then arguments+=("$file"); fi
        done <<< "$RULEBOOK"$'\n'"$PROPERTIES"

        status=0
        "$RUNNER_TEMP/cmr-verify/bin/cmr-verify" check "${arguments[@]}" || status=$?
        # GitHub drops a summary of over 1 MiB. What fails comes first, so the end can go.
        head -c 1000000 "$REPORTS/report.md" >> "$GITHUB_STEP_SUMMARY" || true
        exit "$status"
