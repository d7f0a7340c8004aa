"""C and C++ rules with Wharf's warnings and linking. The language standards are in .bazelrc."""

_WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Werror"]

def wharf_library(name, copts = [], linkstatic = True, **kwargs):
    """A cc_library."""
    native.cc_library(name = name, copts = _WARNINGS + copts, linkstatic = linkstatic, **kwargs)

def wharf_binary(name, copts = [], linkopts = [], linkstatic = True, **kwargs):
    """A cc_binary that, once installed, finds Wharf's shared libraries in the prefix's lib/."""
    native.cc_binary(
        name = name,
        copts = _WARNINGS + copts,
        linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"] + linkopts,
        linkstatic = linkstatic,
        **kwargs
    )

def wharf_test(name, copts = [], deps = [], linkstatic = True, size = "small", **kwargs):
    """A cc_test with GoogleTest, GoogleMock and their main()."""
    native.cc_test(
        name = name,
        size = size,
        copts = _WARNINGS + copts,
        linkstatic = linkstatic,
        deps = deps + ["@system//:gtest_main"],
        **kwargs
    )
