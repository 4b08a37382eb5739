"""Read the posts in files of any format."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.column_mapping import ColumnSpec
from wherefrom.runtime.readers.input_file import InputFile
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.readers.lines import batch_records_lazily
from wherefrom.runtime.readers.parquet import iter_parquet_batches, read_parquet_schema
from wherefrom.runtime.readers.registry import Format, read_file
from wherefrom.runtime.readers.streams import UnknownFormatError
from wherefrom.runtime.readers.tables import (
    encode_passthrough_columns,
    extract_passthrough,
    infer_file_spec,
    read_columns,
    read_header,
    read_parquet_columns,
)
from wherefrom.runtime.readers.text_columns import flatten_arrow_columns, flatten_json_object
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.storage.sources import Source, format_path
from wherefrom.tweets.readers.geotags.geoparquet import find_geometry_column
from wherefrom.tweets.readers.hints import POST_HINTS
from wherefrom.tweets.readers.post_format import NestedLayout, PostFormat
from wherefrom.tweets.readers.records import (
    ANY_TABLE,
    FORMATS,
    NumberedRecord,
    RecordReader,
    build_passthrough_lookup,
    choose_format,
    rank_record,
)
from wherefrom.tweets.readers.rows import Row, build_batches, compute_record_statistics
from wherefrom.tweets.readers.table import TableReader
from wherefrom.tweets.readers.table_columns import PLAIN_TABLE, build_column_spec

_Chunks = Iterator[list[Row] | pa.RecordBatch]

_USERS_TABLE_COLUMNS = frozenset({"user_id", "posts", "links", "time_zone", "history"})
_WEB_SITE_FILE = re.compile(r"\.(js|css|html?|svg)$", re.IGNORECASE)  # X's archive includes a viewer
_ARCHIVE_FILE = re.compile(
    r"(community-|twitter-circle-)?(tweets?|account|profile)(-part\d+)?\.(js|csv)[\w.]*$"
    r"|([Mm]essages/)?c?\d+/messages\.(json|csv)$"  # Discord's data package has a directory for each channel
)
# These describe servers, friends and clicks, in fields such as `description` and `location`.
_DISCORD_METADATA_FILE = re.compile(
    r"/(c?\d{15,20}/(application|audit-log|bans|channels?|emoji|guild|webhooks)|events-\d{4}-\d{5}-of-\d{5}"
    r"|[Aa]ccount/user)\.json$"
)


@dataclass(frozen=True)
class PostReader:
    """The `CorpusReader` of posts. It yields batches of `RECORD_SCHEMA`.

    Attributes:
        settings: The run's settings.
        keep: The passthrough columns.
        root: The common directory of the run's files, which is omitted from generated ids.
        text_only: Whether the fields that CBD does not read may be omitted.
    """

    settings: Settings
    keep: Sequence[str] = ()
    root: str = ""
    text_only: bool = False

    hints = POST_HINTS

    def __call__(self, source: Source, tally: Tally) -> Iterator[pa.RecordBatch]:
        """Return an iterator over the batches of `source`, with unused records counted in `tally`."""
        return self.read_files([(source, tally)], tally, InputStatistics())

    def read_files(
        self, files: Iterable[tuple[Source, Tally]], total: Tally, statistics: InputStatistics
    ) -> Iterator[pa.RecordBatch]:
        """Yield the batches of a shard, as `CorpusReader.read_files` specifies."""
        chunks = chain.from_iterable(
            read_file(self.get_format, None, source, tally, self.settings, statistics, self.hints)
            for source, tally in files
        )
        for batch in build_batches(chunks, total):
            statistics.add_counts(compute_record_statistics(batch))
            yield batch

    def get_format(self, file: InputFile) -> Format[None]:
        """Return the format of `file`, whose `read` yields the chunks that `build_batches` takes."""
        post_format, header = self._detect_post_format(file)

        def read_posts(file: InputFile, _context: None) -> _Chunks:
            return self._read_posts(file, post_format, header)

        return Format(post_format.name, lambda _: True, read_posts, splittable=True)

    def _detect_post_format(self, file: InputFile) -> tuple[PostFormat, list[str]]:
        """Return the format, and the header by which it was detected."""
        if file.head.startswith(b"WARC/"):
            raise UserError(f"{file.name} is a web archive. Give it to a `pages` command.")
        if not file.explicit_format:
            for post_format in FORMATS:
                if file.head.startswith(post_format.prefixes):
                    return post_format, []
            if file.container == "text" and _WEB_SITE_FILE.search(file.name):
                raise UnknownFormatError(f"{file.name} is part of a web site, and holds no posts.")
            if _DISCORD_METADATA_FILE.search(_get_member_path(file)):
                raise UnknownFormatError(f"{file.name} is Discord's metadata. If it holds posts, set `input.format`.")
        file.detect_wrappers(partial(rank_record, self.settings))
        header = [*self._read_header(file), *dict(file.source.partition)]
        if _USERS_TABLE_COLUMNS.issubset(header):
            raise UserError(
                f"{file.name} is part of a users table, whose erasures are stored beside it. "
                "Give the directory that `tweets extract` wrote."
            )
        post_format = choose_format(header, self.settings, may_be_nested=file.container != "text")
        if post_format.table and file.first_objects and not self._matches_most_objects(file, post_format):
            post_format = ANY_TABLE
        return post_format, header

    def _matches_most_objects(self, file: InputFile, post_format: PostFormat) -> bool:
        """Return whether the table format of the file's header is not just that of a few objects in it."""
        if post_format.name in (ANY_TABLE.name, file.explicit_format):
            return True
        partition = dict(file.source.partition)
        headers = [[*flatten_json_object(value), *partition] for value in file.first_objects]
        plain_count = sum(choose_format(header, self.settings).name == ANY_TABLE.name for header in headers)
        return 2 * plain_count <= len(headers)

    def _read_header(self, file: InputFile) -> list[str]:
        """Try each layout with text columns of its own too, since some tables have none of the usual ones."""
        layouts = [candidate.table for candidate in FORMATS if candidate.table and candidate.table.text_columns]
        for layout in (PLAIN_TABLE, *layouts):
            header = read_header(file, build_column_spec(layout, self.settings))
            if header:
                return header
        return []

    def _read_posts(self, file: InputFile, post_format: PostFormat, header: list[str]) -> _Chunks:
        reader = self._create_record_reader(file, post_format)
        if file.container == "json":
            yield from self._read_json(file, post_format, header, reader)
        elif post_format.nested and (schema := read_parquet_schema(file)):
            yield from self._read_nested_parquet(file, schema, post_format.nested, reader)
        elif file.container == "parquet":
            yield from self._read_flat_parquet(file, reader.table)
        else:
            column_spec = build_column_spec(reader.table.layout, self.settings, self.keep)
            for columns in read_columns(file, column_spec):
                yield from reader.table.read(columns)

    def _create_record_reader(self, file: InputFile, post_format: PostFormat) -> RecordReader:
        path = _get_member_path(file)
        label = path.removeprefix(format_path(self.root))
        if file.source.is_split and file.container != "parquet":  # only Parquet's splits know their row numbers
            label += f"@{file.source.start}"
        unit = "byte" if file.container == "json" else "row"
        archive_directory = _ARCHIVE_FILE.sub("", path)
        return RecordReader(post_format, self.settings, label, file.tally, unit, archive_directory)

    def _read_json(self, file: InputFile, post_format: PostFormat, header: list[str], reader: RecordReader) -> _Chunks:
        column_spec = reader.column_spec
        if post_format.table and file.first_objects:
            column_spec = infer_file_spec(file, column_spec, header)
            if column_spec.find_missing_requirement(header):
                raise column_spec.build_missing_column_error(file.name, header)
        reader.set_table_columns(column_spec, header)
        get_passthrough = partial(self._extract_passthrough, file) if self.keep else None
        for records in batch_records_lazily(file.iter_json_records(), lambda record: len(record[1])):
            yield from reader.iter_rows_or_batches(records, get_passthrough, self.text_only, file)

    def _extract_passthrough(self, file: InputFile, records: Sequence[NumberedRecord]) -> pa.Array:
        return extract_passthrough([value for _, value in records], self.keep, file)

    def _read_flat_parquet(self, file: InputFile, reader: TableReader) -> Iterator[pa.RecordBatch]:
        column_spec = build_column_spec(reader.layout, self.settings, self.keep)
        schema = read_parquet_schema(file)
        geometry_column = find_geometry_column(file.name, schema) if schema else None
        if geometry_column:
            name_overrides = {"geotag": geometry_column, **column_spec.name_overrides}
            column_spec = dataclasses.replace(column_spec, name_overrides=name_overrides)
        for row_index, columns in read_parquet_columns(file, column_spec):
            reader.row_offset = row_index
            yield from reader.read(columns)

    def _read_nested_parquet(
        self, file: InputFile, schema: pa.Schema, layout: NestedLayout, reader: RecordReader
    ) -> Iterator[pa.RecordBatch]:
        empty_columns = flatten_arrow_columns(schema.empty_table())
        partition = dict(file.source.partition)
        passthrough_names = ColumnSpec({}, keep=self.keep).select_passthrough_columns(
            header=[*empty_columns, *partition], top_level=[*schema.names, *partition]
        )
        leaf_names = [name for name, column in empty_columns.items() if not pa.types.is_struct(column.type)]
        source_names = set(filter(layout.is_field_used, leaf_names))
        source_names |= set(passthrough_names.values()) - set(partition)
        for row_index, batch in iter_parquet_batches(file, source_names):
            passthrough = None
            if self.keep:
                arrays = {name: pa.repeat(value, len(batch)) for name, value in partition.items()}
                arrays |= flatten_arrow_columns(batch)
                passthrough = encode_passthrough_columns(arrays, passthrough_names, len(batch), file)
            first_row = row_index + 1
            records = list(enumerate(batch.to_pylist(), first_row))
            yield from reader.read(records, build_passthrough_lookup(passthrough, first_row))


def _get_member_path(file: InputFile) -> str:
    """Return the path of `file`, which ends with its name in the archive if it is a member of one."""
    return f"{file.source.label}/{format_path(file.name)}" if file.stream.in_archive else file.source.label
