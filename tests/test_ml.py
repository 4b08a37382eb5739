"""The Spark ML pipeline stages."""

from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer

from wherefrom.jobs.demo.synthetic import CITIES
from wherefrom.ml import PageLocator, UserLocator


def test_page_locator_predicts_after_pipeline_save_and_load(spark, tmp_path):
    rows = [
        (f"http://s{index}{city.name}.com/", city.sample_text, city.country.upper())
        for city in CITIES[3:]
        for index in range(3)
    ]
    pages = spark.createDataFrame(rows, "url string, text string, label string")
    stages = [
        PageLocator("nb", ["pages.min_class_size=1"], keep=["label"]),
        SQLTransformer(statement="SELECT country, label FROM __THIS__"),
    ]
    pipeline_directory = str(tmp_path / "pipeline")
    Pipeline(stages=stages).fit(pages).save(pipeline_directory)
    predictions = PipelineModel.load(pipeline_directory).transform(pages).collect()
    assert sorted(predictions) == sorted((label, label) for *_, label in rows)


def test_user_locator_predicts_in_pipeline(spark):
    geotagged_rows = [(city.sample_text, city.lat, city.lon) for city in CITIES[3:]] * 2
    query_row = (CITIES[4].sample_text, None, None)
    posts = spark.createDataFrame([*geotagged_rows, query_row], "text string, latitude double, longitude double")
    pipeline = Pipeline(stages=[UserLocator("cbd-median", ["tweets.clusters=3"])])
    users = pipeline.fit(posts).transform(posts).collect()
    assert len(users) == 7
    assert [user.city for user in users if user.source == "cbd-median"] == ["Sevilla"]
