load("//deploy/bazel:cc.bzl", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

sh_test(
    name = "matrix_test",
    size = "medium",
    srcs = ["matrix.sh"],
    args = ["$(location :contract_test)"],
    data = [":contract_test"],
)

wharf_test(
    name = "contract_test",
    size = "medium",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = UNOPTIMISED,
    tags = ["sanitize"],
    visibility = ["//tests/gpu:__pkg__"],
    deps = [
        "//client:wharf",
        "//client/lib:thresholds",
        "//proto:records",
        "//tests/gpu:fake_cuda_hooks",
        "//tests/support:bytes",
        "//tests/support:driver",
        "//tests/support:node",
        "//tests/support:system",
        "//transport/os",
    ],
)
