load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

# Takes the place of //transport/verbs:system.
wharf_library(
    name = "softnic",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "from_environment.cc",
            "softnic.h",
        ],
    ),
    hdrs = ["softnic.h"],
    copts = ["-O1"],
    deps = [
        "//transport/os",
        "//transport/verbs",
    ],
    alwayslink = True,
)

wharf_library(
    name = "from_environment",
    srcs = ["from_environment.cc"],
    deps = [":softnic"],
    alwayslink = True,
)

wharf_binary(
    name = "wharfd",
    deps = [
        ":from_environment",
        "//daemon:main",
    ],
)
