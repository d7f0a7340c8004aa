"""Compiler options for tests."""

# For large suites, where optimising the assertions would take longer than running them.
UNOPTIMISED = ["-O0", "-U_FORTIFY_SOURCE"]
