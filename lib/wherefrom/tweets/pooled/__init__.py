"""The default method for posts: a log-linear model over the towns of the gazetteer.

Prediction has three steps:

1. Each of the `signals` reads a `batch` of users and scores cells, towns or countries. Its evidence class turns the
   scores into features.
2. `inference.ranker` weights the features in two steps: a softmax over all zones of the world, then a softmax over a
   candidate set of towns in the most probable zones.
3. `inference.posterior` sums the result by country, region and city, and selects the predicted town.

A locator is a stack of layers, each with its own signals: the built-in layer, a layer trained on geotags, and a layer
fitted on pseudo-labels of the input. None of that needs Spark. `model` runs it on Spark, with the mention `graph`.

Imports run downward: `model`, `training`, `migration`, `serialization`, `inference`, `signals`, `graph`, `spatial`,
`documents`, `batch`, `hyperparameters`.

Terms:
    cell: A K-means cluster of the training users of a layer.
    scale: The median distance between neighbouring cells.
    region: A state or province.
    area: A region or a country.
    place: A town or an area: a row of `geo.places`.
    zone: The towns that share a region, and a cell in every layer.
    view: The weights for users with a certain amount of profile data.
"""
