"""Run a command, and measure its time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("WHEREFROM_DATA", ROOT.parent / "shared" / "data"))
WORK = Path(os.environ.get("WHEREFROM_BENCHMARKS", Path(tempfile.gettempdir(), "wherefrom-benchmarks")))
OUT = "--output", WORK / "out"
MODEL = "--model", WORK / "model"
GEOTEXT = "--columns", "user_id,lat,lon,text"


@dataclass
class Measurement:
    seconds: float
    peak_gb: float  # of all its processes together
    python_gb: float  # of the largest Python process
    driver_gb: float
    output: str
    record: dict | None = None

    def __str__(self):
        detail = f"largest Python {self.python_gb:.2f}, driver {self.driver_gb:.2f}"
        return f"{self.seconds:.1f} s, {self.peak_gb:.1f} GB ({detail})"

    @property
    def result(self):
        """The JSON that a baseline prints as its last line."""
        return json.loads(self.output.splitlines()[-1])


def measure_command(*arguments):
    """Run the command line `arguments`, and return its `Measurement`."""
    peak_bytes = python_bytes = driver_bytes = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start_time = time.monotonic()
        process = psutil.Popen([str(argument) for argument in arguments], stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes = [
                    (member.name(), member.memory_info().rss) for member in (process, *process.children(recursive=True))
                ]
                peak_bytes = max(peak_bytes, sum(size for _, size in sizes))
                driver_bytes = max(driver_bytes, sizes[0][1])
                python_bytes = max([python_bytes, *(size for name, size in sizes if name.startswith("python"))])
            with suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        seconds = time.monotonic() - start_time
        output.seek(0)
        errors.seek(0)
        if process.wait():
            raise RuntimeError(errors.read()[-3000:]) from subprocess.CalledProcessError(process.wait(), arguments)
        return Measurement(seconds, peak_bytes / 1e9, python_bytes / 1e9, driver_bytes / 1e9, output.read())


def run_baseline(name, *arguments):
    """Run baselines/`name`.py with `arguments`, and return its `Measurement`."""
    return measure_command(sys.executable, Path(__file__).parent / f"baselines/{name}.py", *arguments)


def run_wherefrom(*arguments):
    """Run a wherefrom command, and return its `Measurement`. The last of `arguments` is its output or model."""
    measurement = measure_command(ROOT / "spark-submit.sh", *arguments, "--overwrite")
    measurement.record = json.loads(Path(arguments[-1], "_run.json").read_text())
    return measurement


def measure_rate(name, run_with_size, sizes, baseline_rate=None):
    """Print and return the records per second past start-up, from the difference between the two `sizes`."""
    small, large = map(run_with_size, sizes)
    rate = (sizes[1] - sizes[0]) / (large.seconds - small.seconds)
    ratio = f"; {rate / baseline_rate:.2f} times the baseline" if baseline_rate else ""
    print(f"{name}: {rate:.0f} a second, from {small.seconds:.1f} s and {large}{ratio}")
    print(f"  {large.record['seconds']}\n" if large.record else "", end="", flush=True)
    return rate


def run_cases(cases, default_names=None):
    """Run the `cases` that the command line names as `NAME` or `NAME=SIZE`, else `default_names`, else all."""
    WORK.mkdir(parents=True, exist_ok=True)
    for argument in sys.argv[1:] or default_names or cases:
        name, *sizes = argument.split("=")
        cases[name](*map(int, sizes))
