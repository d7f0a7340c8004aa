load("//deploy/bazel:cc.bzl", "wharf_test")

wharf_test(
    name = "config_test",
    srcs = ["config_test.cc"],
    data = ["//deploy:wharfd.toml"],
    tags = ["sanitize"],
    deps = [
        "//daemon/config",
        "//daemon/config:listen",
        "//tests/support:system",
    ],
)
