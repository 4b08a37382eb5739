"""The infrastructure that every product shares. Each layer imports only from the layers listed before it:

1. `errors`, `batching`, `run_log`, `settings`, `record_counts` and other single-module utilities
2. `spark`: the differences between engines, and cache lifetimes
3. `storage`: file systems, locks and commits
4. `readers`: input files as records
5. `writers`: tables and models as files
6. `workspace`, and then `run`
"""
