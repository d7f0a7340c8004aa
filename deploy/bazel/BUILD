# Macros and repository rules; see the .bzl files.
