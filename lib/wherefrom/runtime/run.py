"""One run of a command: its workspace, and the data that it collects for the run record and the report."""

from typing import Any

from pyspark.sql import SparkSession

from wherefrom.runtime.readers.inputs import Inputs
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.workspace import Workspace


class Run(Workspace):
    """The workspace of a command.

    Attributes:
        inputs: The command's input files and stored tables.
        output_directory: The staging directory to which the command writes.
        scratch: A directory that survives a kill, so that the same command on the same inputs can resume.
        metrics: The `metrics` of the run record.
        report_data: Aggregated rows for the report, by table name.
    """

    def __init__(
        self, spark: SparkSession, settings: Settings, inputs: Inputs, output_directory: str, scratch: str
    ) -> None:
        super().__init__(spark, settings)
        self.inputs = inputs
        self.output_directory = output_directory
        self.scratch = scratch
        self.metrics: dict[str, Any] = {}
        self.report_data: dict[str, list[dict[str, Any]]] = {}
