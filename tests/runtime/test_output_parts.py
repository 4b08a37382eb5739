"""Files that are selected from inside an output."""

import json

from wherefrom.runtime.readers.inputs import find_inputs
from wherefrom.runtime.storage.client import Storage


def test_find_inputs_accepts_individual_files_of_whois_table(tmp_path):
    (tmp_path / "part-0.parquet").write_bytes(b"PAR1")
    manifest = {"format_version": 2, "kind": "whois", "files": ["part-0.parquet"]}
    (tmp_path / "_wherefrom.json").write_text(json.dumps(manifest))
    inputs = find_inputs(Storage(None), [tmp_path / "*.parquet"])
    assert [source.size for source in inputs.files] == [4]
