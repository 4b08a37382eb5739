"""The `pages` commands, end to end."""

import gzip

import pandas as pd
import pytest
from samples import build_warc_record, read_sorted_table

TEXTS = {
    "DE": "Die Straßen der Stadt waren gestern wegen des großen Festes für den Verkehr gesperrt.",
    "FR": "Les rues de la ville étaient fermées hier à la circulation en raison de la grande fête.",
}
NO_CLASS_MERGING = "--set", "pages.min_class_size=1"


def build_licensed_record(country, host, path=""):
    licence = f'<a rel="license" href="http://creativecommons.org/licenses/by/3.0/{country.lower()}/">CC</a>'
    return build_warc_record(f"http://{host}/{path}", f"<html lang={country}><p>{TEXTS[country]}</p>{licence}")


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    directory = tmp_path_factory.mktemp("nights")
    for night, sites in (("a", range(6)), ("b", range(4, 10))):
        records = (build_licensed_record(country, f"s{n}.{country.lower()}", night) for n in sites for country in TEXTS)
        (directory / f"{night}.warc").write_bytes(b"".join(records) + build_warc_record("http://none.com/", "<p>hello"))
    return directory


def test_merged_counts_equal_counts_of_single_run(command, nights, tmp_path):
    command("pages", "count", nights / "a.warc", "--output", tmp_path / "a")
    merged = command("pages", "count", tmp_path / "a", nights / "b.warc", "--output", tmp_path / "merged")
    single_run = command("pages", "count", nights, "--output", tmp_path / "whole")
    assert single_run.record["counts"] == {
        "read": 26, "used": 20, "skipped": {"no_label": 2, "same_domain_and_class": 4}, "rejected": {},
    }  # fmt: skip
    assert merged.record["metrics"] == single_run.record["metrics"]
    assert single_run.record["metrics"]["mutual_information"]["tld"]["label"] == pytest.approx(1)
    for name, sort_columns in (("counts", ["feature_a", "value_a", "feature_b", "value_b", "label"]), ("rows", "url")):
        pd.testing.assert_frame_equal(
            read_sorted_table(tmp_path / "merged" / name, sort_columns),
            read_sorted_table(tmp_path / "whole" / name, sort_columns),
        )

    with_merged_classes = command(
        "pages", "train", tmp_path / "merged", "--model", tmp_path / "model", "--method", "hnb"
    )
    assert with_merged_classes.code == 2
    assert "pages.min_class_size" in with_merged_classes.stderr
    command("pages", "train", tmp_path / "merged", "--model", tmp_path / "model", "--method", "hnb", *NO_CLASS_MERGING)
    command("pages", "predict", nights, "--model", tmp_path / "model", "--output", tmp_path / "sites", "--per", "site")
    sites = read_sorted_table(tmp_path / "sites", "site").set_index("site")
    assert len(sites) == 21
    assert sites.loc["s4.fr", ["country", "pages", "licence_country"]].tolist() == ["FR", 2, "FR"]


def test_labels_and_side_files_fill_their_columns(command, nights, tmp_path):
    (tmp_path / "labels.csv").write_text('My sites\n\nSite;Country\nS0.de;Namibia\nhttp://www.s1.de/a;"NA"\ns2.de;\n')
    (tmp_path / "whois.csv").write_text("domain,country\ns0.de,ch\n")
    (tmp_path / "rir").write_text(
        "ripencc|NL|ipv4|5.0.0.0|256|2020|allocated\nripencc|BE|ipv6|2a00::|32|2020|assigned\n"
    )
    addresses = "".join(f"WARC-IP-Address: {address}\r\n" for address in ("2a00::1", "5.0.0.1", "5.0.0.255", "5.0.1.0"))
    (tmp_path / "more.warc").write_bytes(build_warc_record("http://many.com/", "<p>hello", warc_headers=addresses))
    (tmp_path / "warc.paths.gz").write_bytes(gzip.compress(b"a.warc\n"))
    side_options = "--labels", tmp_path / "labels.csv", "--whois", tmp_path / "whois.csv", "--rir", tmp_path / "rir"
    inputs = tmp_path / "warc.paths.gz", tmp_path / "more.warc", "--set", f"input.base={nights}"
    result = command("pages", "extract", *inputs, "--output", tmp_path / "features", *side_options)
    rows = read_sorted_table(tmp_path / "features", "site").set_index("site")
    assert rows.label[rows.label != ""].to_dict() == {"s0.de": "NA", "s1.de": "NA"}
    assert rows.whois_domain[rows.whois_domain != ""].to_dict() == {"s0.de": "CH"}
    assert rows.whois_ip.dropna().to_dict() == {"many.com": "NL"}
    assert rows.geoip.isna().all()
    assert result.record["metrics"]["licences"] == {"none": 2, "ported": 12}
    assert "1 no country" in result.stdout


def test_builtin_model_predicts_table_of_urls(command, tmp_path):
    (tmp_path / "urls.csv").write_text("url,note,country\nhttp://a.at/,=1+1,x\nhttp://a.com/,-3.5,y\n")
    options = "--format", "csv", "--keep", "note,country", "--min-confidence", "0.9", "--explain"
    command("pages", "predict", tmp_path / "urls.csv", "--output", tmp_path / "out", *options)
    rows = pd.read_csv(tmp_path / "out/part-00000.csv", dtype=str, keep_default_na=False).sort_values("url")
    assert rows[["country", "note", "input_country", "explanation"]].to_numpy().tolist() == [
        ["AT", "'=1+1", "x", ".at domain"],
        ["", "-3.5", "y", ""],
    ]


def test_wat_file_alone_raises_error_that_names_it(command, data, tmp_path):
    result = command("pages", "extract", data / "pages/archives/*.wat.gz", "--output", tmp_path / "out")
    assert result.code == 2
    assert "wat record" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "method"),
    [("car", "hnb"), *(pytest.param(*case, marks=pytest.mark.slow) for case in [("vote", "nb"), ("soybean", "hnb")])],
)
def test_train_and_predict_match_weka_probabilities(command, data, tmp_path, name, method):
    train, test = (data / f"weka/{name}-{part}.csv" for part in ("train", "test"))
    task = "--features", ",".join(pd.read_csv(train).columns[1:-1]), "--label", "label"
    command("pages", "train", train, "--model", tmp_path / "model", "--method", method, *task)
    command("pages", "predict", test, "--model", tmp_path / "model", "--output", tmp_path / "out", "--keep", "id")
    probabilities = {
        (row.id, prediction["country"]): prediction["confidence"]
        for row in pd.read_parquet(tmp_path / "out").itertuples()
        for prediction in [row._asdict(), *row.alternatives]
    }
    expected = pd.read_csv(data / f"weka/{name}-expected.csv").query("method == @method")
    assert probabilities == pytest.approx(expected.set_index(["id", "label"]).probability.to_dict(), abs=1e-9, rel=0)
