load("//deploy/bazel:cc.bzl", "wharf_library", "wharf_test")

package(default_testonly = True)

wharf_library(
    name = "stepped",
    srcs = [
        "fake_system.cc",
        "stepped_daemon.cc",
    ],
    hdrs = [
        "fake_system.h",
        "stepped_daemon.h",
    ],
    # Fortified headers define poll() themselves.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//daemon/data_plane",
        "//daemon/engine",
        "//daemon/handover",
        "//proto:runtime_dir",
        "//tests/support:system",
    ],
    alwayslink = True,
)

wharf_test(
    name = "simulation_test",
    size = "medium",
    srcs = [
        "simulation_test.cc",
        "world.cc",
        "world.h",
    ],
    copts = ["-O0"],
    deps = [
        ":stepped",
        "//tests/softnic",
        "//tests/support:driver",
    ],
)
