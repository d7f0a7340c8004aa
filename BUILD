# Bazel needs the root to be a package. Targets live beside their sources.
