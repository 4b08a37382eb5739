"""The commands: each reads its inputs, calls the library and writes an output directory.

Imports run downward through these layers:

- `launch`, `rebuild`: the spark-submit front end, and the scripts that build the shipped models.
- `cli`: parses the arguments, and turns errors into exit codes.
- `demo`: runs two commands on a synthetic corpus.
- `runner`: the steps that all commands share.
- `tweets`, `pages`: one module per command, as `job.Job` describes.
- `startup`: starts the JVM and the Spark session.
"""
