"""Everything that Wharf takes from outside its tree. Nothing is downloaded."""

load(":pkg_config.bzl", "pkg_config_repository")
load(":stubs.bzl", "stub_repositories")

_LIBRARIES = {
    "absl": [
        "absl_any_invocable",
        "absl_btree",
        "absl_cleanup",
        "absl_flat_hash_map",
        "absl_flat_hash_set",
        "absl_function_ref",
        "absl_inlined_vector",
        "absl_node_hash_map",
        "absl_random_random",
        "absl_status",
        "absl_statusor",
        "absl_str_format",
        "absl_strings",
        "absl_synchronization",
        "absl_time",
    ],
    "benchmark": ["benchmark"],
    "cli11": ["CLI11"],
    "grpc": ["grpc++", "protobuf"],
    "gtest": ["gmock"],
    "gtest_main": ["gmock_main"],
    "ibverbs": ["libefa", "libibverbs", "libmlx5"],
    "libfabric": ["libfabric"],
    "libnl": ["libnl-route-3.0"],
    "openssl": ["openssl"],
    "prometheus": ["prometheus-cpp-pull"],
    "protobuf": ["protobuf"],
    "spdlog": ["spdlog"],
    "systemd": ["libsystemd"],
    "tomlplusplus": ["tomlplusplus"],
}

# The reflection service registers itself when loaded, so it is linked even if nothing refers to it.
_GRPC_REFLECTION = """
cc_library(
    name = "grpc_reflection",
    linkopts = ["-Wl,--push-state,--no-as-needed", "-lgrpc++_reflection", "-Wl,--pop-state"],
    visibility = ["//visibility:public"],
    deps = [":grpc"],
)
"""

def wharf_repositories(name = "system"):
    """Declares the system libraries, and the stand-ins that keep Bazel offline.

    Args:
      name: The repository of system libraries.
    """
    stub_repositories()
    pkg_config_repository(name = name, extra_targets = _GRPC_REFLECTION, libraries = _LIBRARIES)

    # Apart, so that only the test that uses it needs it installed.
    pkg_config_repository(name = "mpi", libraries = {"mpi": ["ompi-c"]})
