"""Default CatBoost, which has no build for the product's Python version."""

import time

import catboost
import pandas as pd


def time_catboost_fit(columns, target, is_classification):
    """Return the seconds that one fit on `columns`, a dict of arrays, takes."""
    table = pd.DataFrame(columns)
    categories = [name for name, values in columns.items() if values.dtype.kind == "U"]
    model_class = catboost.CatBoostClassifier if is_classification else catboost.CatBoostRegressor
    model = model_class(verbose=0, allow_writing_files=False)
    start = time.perf_counter()
    model.fit(table, target, cat_features=categories)
    return time.perf_counter() - start
