load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_library")
load("//deploy/bazel:install_tree.bzl", "install_tree")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

wharf_library(
    name = "fake_cuda_hooks",
    hdrs = ["fake_cuda.h"],
)

wharf_binary(
    name = "libfake_cuda.so",
    srcs = ["fake_cuda.cc"],
    linkopts = ["-Wl,-soname,libfake_cuda.so"],
    linkshared = True,
    deps = [
        ":fake_cuda_hooks",
        "//client/lib:cuda_api",
        "//transport/os",
    ],
)

# What `install.sh --gpu-check` adds to a prefix.
install_tree(
    name = "prefix",
    binaries = {"//tests/contract:contract_test": "libexec/wharf"},
    scripts = {"wharf-gpu-check": "bin"},
)

sh_test(
    name = "contract_test",
    size = "medium",
    srcs = ["contract_test.sh"],
    data = [
        ":libfake_cuda.so",
        "//tests/contract:contract_test",
    ],
    tags = ["sanitize"],
)

sh_test(
    name = "check_test",
    size = "small",
    srcs = ["check_test.sh"],
    data = [
        ":libfake_cuda.so",
        ":prefix",
        "//deploy:prefix",
    ],
)

wharf_binary(
    name = "lookup_benchmark",
    srcs = ["lookup_benchmark.cc"],
    data = [":libfake_cuda.so"],
    tags = ["manual"],
    deps = [
        "//client/lib",
        "//tests/support:node",
        "@system//:benchmark",
    ],
)
