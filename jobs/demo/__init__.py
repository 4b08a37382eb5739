"""The `demo` command and its synthetic corpus."""
