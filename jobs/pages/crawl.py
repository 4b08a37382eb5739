"""`pages crawl`: fetch pages into WARC files."""

from wherefrom.jobs.options import Options
from wherefrom.pages.crawl.rounds import run_crawl
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_note
from wherefrom.runtime.storage.sources import format_path


def main(run: Run, options: Options) -> None:
    """Crawl from the seeds in the input, and write WARC files.

    Args:
        run: The inputs, settings and output directory.
        options: The parsed command line.
    """
    if run.inputs.stored:
        path = format_path(run.inputs.stored[0].path)
        raise UserError(f"{path} is an output, not a list of seeds. To use its files as seeds, pass them as a glob.")
    if not run.settings.crawl.contact:
        log_note("The user agent has no contact address for site owners. Add one with --set crawl.contact=ADDRESS.")
    run_crawl(run, options.allow_private)
