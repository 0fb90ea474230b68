# Add to .gitlab-ci.yml. Set the CI/CD variable CMR_VERIFY_SOURCE to git+URL@COMMIT,
# with the URL of the repository where you keep cmr-verify.
cmr-verify:
  image: python:3.12
  script:
    - pip install --quiet "${CMR_VERIFY_SOURCE:?set it to git+URL@COMMIT}"
    - cmr-verify check --report junit=cmr-reports/junit.xml --report html=cmr-reports/report.html
  artifacts:
    when: always
    paths: [cmr-reports/]
    reports:
      junit: cmr-reports/junit.xml
