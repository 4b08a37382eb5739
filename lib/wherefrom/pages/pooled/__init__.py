"""The default method for pages: a conditional logit model that pools many signals.

`origins` groups the pages by origin, and `batch` merges each group into one row. `signals` and `terms` compute an
array of countries x signals for each row, and `weights` turns it into probabilities. `scoring` and `training` run these
steps on Arrow tables, and `model` runs them on Spark. `hyperparameters` holds the constants of all of them.
"""
