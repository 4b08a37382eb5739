"""Tables without URLs, whose features are columns that the user names."""

from samples import DEFAULTS, read_with

from wherefrom.pages.bayes.page_counts import PageCounts
from wherefrom.pages.readers.files import PageReader
from wherefrom.pages.readers.frames import extract_frame_features, read_features
from wherefrom.pages.task import Task
from wherefrom.runtime.readers.frames import select_passthrough_columns
from wherefrom.runtime.settings import load_settings


def test_custom_features_are_not_normalized_and_keep_passthrough(spark, workspace, tmp_path):
    task = Task.of(["colour", "lang"])
    path = tmp_path / "rows.csv"
    path.write_text("ID,Colour,LANG,geoip\n1, red ,EN_us,DE\n2,NA,nb,FR\n")
    inputs = workspace.find_inputs(path)
    file_features = read_features(workspace, inputs, task, keep=["ID"], with_clues=False, load_counts=PageCounts.load)
    input_rows = [("1", " red ", "EN_us", "DE"), ("2", "", "nb", "FR")]
    frame = spark.createDataFrame(input_rows, ["ID", "Colour", "LANG", "geoip"])
    frame_features = extract_frame_features(frame, DEFAULTS, task, ["ID"])
    for features in (file_features, frame_features):
        rows = features.select("colour", "lang", "geoip", "url", "clues").collect()
        assert sorted(map(tuple, rows)) == [("", "nb", None, None, None), ("red", "EN_us", None, None, None)]
        id_column = select_passthrough_columns(features, ["ID"], ["tld"])["ID"]
        assert sorted(row[0] for row in features.select(id_column).collect()) == ["1", "2"]


def test_missing_custom_column_error_suggests_working_override(tmp_path):
    column_spec = PageReader(DEFAULTS, custom_columns=["colour"], needs_url=False).column_spec
    message = str(column_spec.build_missing_column_error("rows.csv", ["hue", "size"]))
    assert "no column named colour; " in message
    assert "`input.names=colour=NAME`" in message
    path = tmp_path / "rows.csv"
    path.write_text("hue,size\nred,1\nblue,2\n")
    settings = load_settings(overrides=["input.names=colour=hue"])
    rows, _ = read_with(PageReader(settings, custom_columns=["colour"], needs_url=False), path)
    assert [row["colour"] for row in rows] == ["red", "blue"]
