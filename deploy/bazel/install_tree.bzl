"""Lays files out as they are installed, so that tests and install.sh see the same tree."""

# Bazel's own search path leads out of the prefix, to folders that anyone might be able to create.
_COPY_ELF = 'install "$1" "$2" && patchelf --set-rpath "$3" "$2"'

def _copy(ctx, source, path, command):
    output = ctx.actions.declare_file("{}/{}".format(ctx.label.name, path))
    ctx.actions.run_shell(
        inputs = [source],
        outputs = [output],
        arguments = [source.path, output.path, "$ORIGIN/{}lib".format("../" * path.count("/"))],
        command = command,
        mnemonic = "InstallFile",
        use_default_shell_env = True,
    )
    return output

# Runs the installed program, which finds its libraries in the tree.
def _ask(ctx, binaries, program, option, path):
    output = ctx.actions.declare_file("{}/{}".format(ctx.label.name, path))
    ctx.actions.run_shell(
        inputs = binaries,
        outputs = [output],
        arguments = [program.path, option, output.path],
        command = '"$1" "$2" >"$3"',
        mnemonic = "DocumentProgram",
    )
    return output

def _install_tree_impl(ctx):
    outputs = []
    lines = []
    for targets, mode, command in [
        (ctx.attr.binaries, "755", _COPY_ELF),
        (ctx.attr.scripts, "755", 'install "$1" "$2"'),
        (ctx.attr.files, "644", 'cp "$1" "$2"'),
    ]:
        for target, directory in targets.items():
            for source in target.files.to_list():
                path = "{}/{}".format(directory, source.basename)
                outputs.append(_copy(ctx, source, path, command))
                lines.append("{} {}\n".format(mode, path))

    binaries = [file for file in outputs if file.dirname.endswith("/bin") or ".so" in file.basename]
    for program in [file for file in binaries if file.basename in ctx.attr.documented]:
        for option, pattern in [
            ("--man-page", "share/man/man1/{}.1"),
            ("--bash-completion", "share/bash-completion/completions/{}"),
        ]:
            path = pattern.format(program.basename)
            outputs.append(_ask(ctx, binaries, program, option, path))
            lines.append("644 {}\n".format(path))

    manifest = ctx.actions.declare_file(ctx.label.name + ".manifest")
    ctx.actions.write(manifest, "".join(lines))
    outputs.append(manifest)
    return [DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs))]

install_tree = rule(
    implementation = _install_tree_impl,
    doc = "Makes the folder `name`, and `name`.manifest with each file's mode and path.",
    attrs = {
        "binaries": attr.label_keyed_string_dict(
            doc = "Programs and shared libraries, each with its folder.",
        ),
        "documented": attr.string_list(
            doc = "Those programs in bin that print their own man page and completion.",
        ),
        "files": attr.label_keyed_string_dict(
            allow_files = True,
            doc = "Other files, each with its folder.",
        ),
        "scripts": attr.label_keyed_string_dict(
            allow_files = True,
            doc = "Scripts, each with its folder.",
        ),
    },
)
