"""The limit: FastWARC reading and Lexbor parsing alone, on all cores: parse_only.py ARCHIVES"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from fastwarc.warc import ArchiveIterator, WarcRecordType
from selectolax.lexbor import LexborHTMLParser


def parse_archive(path):
    with open(path, "rb") as file:
        return sum(
            bool(LexborHTMLParser(record.reader.read()).root)
            for record in ArchiveIterator(file, WarcRecordType.response)
        )


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print(sum(pool.map(parse_archive, Path(sys.argv[1]).iterdir())))
