"""C and C++ rules with Wharf's warnings and linking. The language standards are in .bazelrc."""

_WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Werror"]

def _one_unit(name, srcs, kwargs):
    """Returns the `srcs` and extra `deps` that compile a target's C++ files as one unit.

    Most of the time of the compiler and of clang-tidy goes to headers, which one unit reads once.
    It also lets calls between the files be inlined. File-local names must differ within a target.
    """
    files = [src for src in srcs if src.endswith(".cc") and ":" not in src]
    if len(files) < 2:
        return srcs, []
    testonly = kwargs.get("testonly")
    native.genrule(
        name = name + "_unit",
        outs = [name + ".unit.cc"],
        cmd = "printf '#include \"{}/%s\"  // NOLINT\\n' {} >$@".format(
            native.package_name(),
            " ".join(files),
        ),
        testonly = testonly,
    )
    native.cc_library(name = name + "_files", textual_hdrs = files, testonly = testonly)
    return [src for src in srcs if src not in files] + [name + ".unit.cc"], [name + "_files"]

def _compiler_flags(srcs):
    if native.repository_name() == "@":
        return _WARNINGS

    # Another workspace does not read our .bazelrc, and its compiler may warn of other things.
    return [] if [src for src in srcs if src.endswith(".c")] else ["-std=c++20"]

def _declare(rule, name, srcs = [], deps = [], copts = [], linkstatic = True, **kwargs):
    srcs, files = _one_unit(name, srcs, kwargs)
    rule(
        name = name,
        srcs = srcs,
        deps = deps + files,
        copts = _compiler_flags(srcs) + copts,
        linkstatic = linkstatic,
        **kwargs
    )

def wharf_library(name, **kwargs):
    """A cc_library."""
    _declare(native.cc_library, name, **kwargs)

def wharf_binary(name, linkopts = [], **kwargs):
    """A cc_binary that, once installed, finds Wharf's shared libraries in the prefix's lib/."""
    _declare(native.cc_binary, name, linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"] + linkopts, **kwargs)

def wharf_test(name, deps = [], size = "small", **kwargs):
    """A cc_test with GoogleTest, GoogleMock and their main()."""
    _declare(native.cc_test, name, deps = deps + ["@system//:gtest_main"], size = size, **kwargs)
