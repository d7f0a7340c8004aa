load("//deploy/bazel:install_tree.bzl", "install_tree")

# What install.sh installs. A test that lists it in `data` finds it at deploy/prefix.
install_tree(
    name = "prefix",
    binaries = {
        "//client:libwharf.so.0": "lib",
        "//client/control:libwharf_control.so.0": "lib",
        "//client/libfabric:libwharf-fi.so": "lib/libfabric",
        "//client/tools:wharf-cat": "bin",
        "//client/tools:wharf-perf": "bin",
        "//client/tools/wharfctl": "bin",
        "//daemon:wharfd": "bin",
    },
    documented = [
        "wharf-cat",
        "wharf-perf",
        "wharfctl",
        "wharfd",
    ],
    files = {
        "cmake/WharfConfig.cmake": "lib/cmake/Wharf",
        "cmake/WharfConfigVersion.cmake": "lib/cmake/Wharf",
        "systemd/wharf.conf": "lib/sysusers.d",
        "systemd/wharfd.service": "lib/systemd/system",
        "wharf.pc": "lib/pkgconfig",
        "wharfd.toml": "share/wharf",
        ":container": "share/wharf/container",
        ":monitoring": "share/wharf/monitoring",
        "//:manual": "share/doc/wharf",
        "//client:public_headers": "include/wharf",
        "//client/control:public_headers": "include/wharf",
        "//client/control:wharf-control.pc": "lib/pkgconfig",
        "//client/examples:sources": "share/wharf/examples",
        "//proto:public_headers": "include/wharf",
        "//proto/wharf/v1:public_headers": "include/proto/wharf/v1",
        "//proto/wharf/v1:schemas": "share/wharf/proto/wharf/v1",
    },
    visibility = ["//tests:__subpackages__"],
)

filegroup(
    name = "container",
    srcs = glob(["container/*"]),
)

filegroup(
    name = "monitoring",
    srcs = glob(["monitoring/*"]),
    visibility = ["//tests:__subpackages__"],
)

exports_files(
    ["wharfd.toml"],
    visibility = ["//tests:__subpackages__"],
)
