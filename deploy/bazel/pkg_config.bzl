"""A repository of cc_library targets for libraries installed on this machine."""

_LIBRARY = """
cc_library(
    name = {name},
    hdrs = glob([directory + "/**/*.h" for directory in {includes}]),
    defines = {defines},
    includes = {includes},
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _pkg_config(ctx, arguments):
    result = ctx.execute(["pkg-config"] + arguments)
    if result.return_code != 0:
        fail("{}\nRun deploy/setup.sh to install the missing packages.".format(result.stderr))
    return [flag for flag in result.stdout.strip().split(" ") if flag]

def _library(ctx, name, modules):
    compile_flags = _pkg_config(ctx, ["--cflags"] + modules)

    # Bazel only accepts include directories inside a repository.
    includes = []
    for directory in [flag[2:] for flag in compile_flags if flag.startswith("-I")]:
        link = "{}_include_{}".format(name, len(includes))
        ctx.symlink(directory, link)
        includes.append(link)

    # Abseil alone names dozens of shared libraries; a program should load only those it uses.
    linkopts = ["-Wl,--push-state,--as-needed"]
    linkopts += _pkg_config(ctx, ["--libs"] + modules)
    linkopts.append("-Wl,--pop-state")

    return _LIBRARY.format(
        name = repr(name),
        defines = [flag[2:] for flag in compile_flags if flag.startswith("-D")],
        includes = includes,
        linkopts = linkopts,
    )

def _pkg_config_repository_impl(ctx):
    targets = [_library(ctx, name, modules) for name, modules in ctx.attr.libraries.items()]
    ctx.file("BUILD", "".join(targets) + ctx.attr.extra_targets)

pkg_config_repository = repository_rule(
    implementation = _pkg_config_repository_impl,
    attrs = {
        "extra_targets": attr.string(doc = "BUILD text for libraries without a pkg-config file."),
        "libraries": attr.string_list_dict(doc = "Each target's pkg-config modules."),
    },
    environ = ["PKG_CONFIG_PATH"],
    local = True,
)
