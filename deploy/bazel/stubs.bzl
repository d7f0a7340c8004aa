"""Stand-ins for the rule sets that Bazel would otherwise download, even for a plain cc_test."""

_NATIVE_RULE = """
def {0}(**kwargs):
    native.{0}(**kwargs)
"""

def _stub_repository_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_stub = repository_rule(
    implementation = _stub_repository_impl,
    attrs = {"files": attr.string_dict()},
)

# A workspace that depends on Wharf may have the real one.
def _stub_repository(name, files):
    if not native.existing_rule(name):
        _stub(name = name, files = files)

def _native_rules(names):
    return "".join([_NATIVE_RULE.format(name) for name in names])

def stub_repositories(name = None):
    """Declares the stand-ins.

    Args:
      name: Unused; Bazel fixes the repositories' names.
    """
    _stub_repository(
        name = "rules_cc",
        files = {
            "cc/BUILD": "",
            "cc/defs.bzl": _native_rules([
                "cc_binary",
                "cc_library",
                "cc_proto_library",
                "cc_test",
                "cc_toolchain",
                "cc_toolchain_suite",
            ]),
        },
    )
    _stub_repository(
        name = "rules_java",
        files = {
            "java/BUILD": "",
            "java/defs.bzl": _native_rules([
                "java_binary",
                "java_import",
                "java_library",
                "java_runtime",
                "java_toolchain",
            ]),
        },
    )
    _stub_repository(
        name = "rules_python",
        files = {
            "python/BUILD": "",
            "python/defs.bzl": _native_rules(["py_binary", "py_runtime_pair", "py_test"]),
        },
    )
    _stub_repository(
        name = "bazel_skylib",
        files = {
            "BUILD": "",
            "bzl_library.bzl": "def bzl_library(**kwargs):\n    pass\n",
        },
    )
    _stub_repository(
        name = "remote_coverage_tools",
        files = {
            "BUILD": """
package(default_visibility = ["//visibility:public"])
filegroup(name = "coverage_report_generator")
filegroup(name = "lcov_merger")
""",
        },
    )
