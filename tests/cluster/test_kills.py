"""Commands that are killed, interrupted or out of memory."""

import os
import signal
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest
from samples import build_warc_record
from servers import ROOT, run_process, wait_until
from web import MockWeb, build_site

pytestmark = pytest.mark.cluster


def erase_content(path):
    """Overwrite the file with spaces, and keep its size and modification time."""
    status = path.stat()
    path.write_bytes(b" " * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_killed_overwrite_keeps_old_output_and_resumes(command, tmp_path, signal_number):
    (tmp_path / "in").mkdir()
    archive_by_site = {}
    for index in range(1000):
        site = f"s{index}.de"
        archive_by_site[site] = tmp_path / f"in/{index}.warc"
        record = build_warc_record(f"http://{site}/", "<p>Guten Tag, liebe Leute. " * 2000)
        archive_by_site[site].write_bytes(record)
    command("pages", "extract", archive_by_site["s0.de"], "--output", tmp_path / "out")
    arguments = ["pages", "extract", tmp_path / "in", "--output", tmp_path / "out", "--overwrite"]

    def list_shards():
        return list(tmp_path.glob(".out.wherefrom/scratch-*/*/*.parquet"))

    with run_process([ROOT / "spark-submit.sh", *arguments], tmp_path / "log") as process:
        wait_until(lambda: len(list_shards()) >= 20)
        os.killpg(process.pid, signal_number)
        assert process.wait(60) == (130 if signal_number == signal.SIGINT else -signal_number)
    if signal_number == signal.SIGINT:
        log = (tmp_path / "log").read_text()
        assert log.endswith("again to finish it.\n"), log
        assert "Traceback" not in log, log
    assert len(pd.read_parquet(tmp_path / "out")) == 1
    assert (tmp_path / "out/_run.json").exists()

    # If the resumed run reads a finished archive again, it loses that page.
    for site in pd.concat(map(pd.read_parquet, list_shards())).site:
        erase_content(archive_by_site[site])
    assert command(*arguments).record["counts"] == {"read": 1000, "used": 1000, "skipped": {}, "rejected": {}}
    assert pd.read_parquet(tmp_path / "out").site.nunique() == 1000


def test_killed_crawl_does_not_refetch_stored_pages(command, tmp_path):
    def count_journal_lines():
        return sum(path.read_bytes().count(b"\n") for path in tmp_path.glob(".out*/scratch-*/journal/*/*"))

    with MockWeb() as web:
        for index in range(12):
            linked_url = web.build_url(f"s{min(index + 4, 11)}.test")
            web.sites[f"s{index}.test"] = build_site({"/": f"<a href=/a></a><a href={linked_url}></a>", "/a": ""})
        (tmp_path / "seeds").write_text("\n".join(web.build_url(f"s{index}.test") for index in range(4)))
        arguments = ["pages", "crawl", tmp_path / "seeds", "--output", tmp_path / "out", "--allow-private"]
        arguments += [*web.options, "--set", "crawl.delay_seconds=1"]
        with run_process([ROOT / "spark-submit.sh", *arguments], tmp_path / "log"):
            wait_until(lambda: count_journal_lines() >= 12)
        assert command(*arguments).record["counts"]["used"] == 24
        request_counts = Counter(
            (host, path) for host in web.sites for path in web.list_requested_paths(host) if path != "/robots.txt"
        )
    assert set(request_counts.values()) == {1}


def test_out_of_memory_in_a_thread_stops_the_jvm_and_is_reported():
    program = """if True:
        from wherefrom.jobs.failures import find_run_error
        from wherefrom.jobs.startup.session import start_session
        spark = start_session("out-of-memory")
        for call in (lambda: spark._jvm.java.nio.ByteBuffer.allocate(2_000_000_000), lambda: spark.range(1)):
            try:
                call()
            except Exception as error:
                last_error = error
        print(find_run_error(last_error))
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_")}
    environment["SPARK_DRIVER_MEMORY"] = "600m"
    arguments = [sys.executable, "-c", program]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=120, env=environment)
    assert "Spark has stopped, most likely because it ran out of memory" in result.stdout
