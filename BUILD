# Other targets live beside their sources.

filegroup(
    name = "manual",
    srcs = ["CHANGELOG.md"] + glob(["docs/*"]),
    visibility = ["//:__subpackages__"],
)
