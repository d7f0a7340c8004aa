load("//deploy/bazel:install_tree.bzl", "install_tree")

# What install.sh installs. A test that lists it in `data` finds it at deploy/prefix.
install_tree(
    name = "prefix",
    binaries = {
        "//client:libwharf.so.0": "lib",
        "//client/tools:wharf-cat": "bin",
        "//client/tools:wharf-perf": "bin",
        "//client/tools:wharfctl": "bin",
        "//daemon:wharfd": "bin",
    },
    files = {
        "wharf.pc": "lib/pkgconfig",
        "wharfd.toml": "share/wharf",
        "//client:public_headers": "include/wharf",
        "//proto:public_headers": "include/wharf",
        "//proto:schemas": "share/wharf/proto",
    },
    visibility = ["//tests:__subpackages__"],
)

exports_files(
    ["wharfd.toml"],
    visibility = ["//tests:__subpackages__"],
)
