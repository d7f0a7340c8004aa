workspace(name = "wharf")

load("//deploy/bazel:repositories.bzl", "wharf_repositories")

wharf_repositories()
