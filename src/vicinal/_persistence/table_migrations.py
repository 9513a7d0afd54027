"""Migrations of a saved TableClassifier or TableRegressor from older formats.

They map state to state, and use literals so that later changes to the code cannot alter them.
"""

import polars as pl

from vicinal._persistence.state import State


def migrate_format_1(old: State) -> State:
    """Format 1 had one metric, no filter, and the attribute names of release 0.1.0 as its keys."""
    is_classifier, params, best_params = "classes" in old, old["params"], old["best_params"]
    rows, target_name = old["rows"], old["target_name"]
    # Format 1 converted times with a zone to UTC, and dropped the zone.
    timestamps = [name for name, dtype in rows.schema.items() if dtype == pl.Datetime]
    rows = rows.with_columns(rows[name].dt.replace_time_zone("UTC") for name in timestamps)
    types = {name: _migrate_type(value, name in timestamps) for name, value in old["types"].items()}
    # An empty filter keeps rows later than the query eligible, as they were.
    rules: State = {
        "exact_match": [],
        "before": None,
        "max_difference": None,
        "allowed_values": None,
    }
    neighbor_filter = {"filter": rules} if "time" in old["roles"].values() else None
    parameters = {
        name: _migrate_pairs(value) if isinstance(value, list) else value
        for name, value in params.items()
    }
    if is_classifier:
        best_params = {name: value for name, value in best_params.items() if name != "adjust"}
    new = {
        "parameters": parameters | {"neighbor_filter": neighbor_filter},
        "table": {
            "schema": {
                "columns": old["columns"],
                "has_column_names": old["columns_are_named"],
                "roles": old["roles"],
                "types": {name: types[name] for name in rows.columns},
            },
            "encoder": _migrate_encoder(old["encoder"]),
            "rows": rows,
            "row_numbers": old["positions"],
            "next_row_number": int(old["positions"][-1]) + 1,
            "metric": _migrate_metric(old["distance"]),
            "metric_params": {},  # estimated again from the rows, which no update could change
            "neighbor_filter": neighbor_filter,
            "column_weights": old["column_weights"],
        },
        "members": [_migrate_member(old)],
        "target_name": target_name,
        "target_type": types[target_name],
        "targets": old["target"],
        "sample_weight": None,
        "novelty": {
            "lower_bounds": old["familiar"]["lows"],
            "upper_bounds": old["familiar"]["highs"],
            "max_distance": old["familiar"]["reach"],
            "complete_columns": [],
        },
        "selection": {
            "best_params": best_params | {"p": best_params["p"] or params["p"]},
            "leaderboard": old["leaderboard"],
            "scoring": old["scoring"],
            "reason": old["reason"],
            "has_fixed_k": params["n_neighbors"] != "auto",
            "validation_loss": _recover_validation_loss(old),
        },
    }
    if is_classifier:
        names = {"classes": "classes", "class_weights": "class_weights", "calibration": "smoothing"}
        return new | {name: old[old_name] for name, old_name in names.items()}
    widths = old["widths"]
    intervals = widths and {
        "prediction_quantiles": widths["levels"],
        "coefficients": widths["slopes"],
        "tail_factor": widths["boost"],
        "nonconformity_scores": widths["misses"],
    }
    return new | {"intervals": intervals}


def _migrate_pairs(pairs: list) -> State:
    return {"dict": [[{"tuple": k} if isinstance(k, list) else k, value] for k, value in pairs]}


def _migrate_type(old: State, is_timestamp: bool) -> State:
    return {
        "kind": old["kind"],
        "decimal": old["decimal"],
        "day_first": old["day_first"],
        "unit": old["unit"] or ("unknown" if old["kind"] == "number" else None),
        "time_zone": "UTC" if is_timestamp else None,
        "code_width": old["digits"],
        "magnitude": old.get("size"),  # absent from the earliest files
        "missing_values": None,
        "is_verbatim": False,
    }


def _migrate_encoder(old: State) -> State:
    features = [
        dict(zip(("column", "kind", "part", "start_column"), f, strict=True))
        for f in old["features"]
    ]
    kinds = {f["column"]: f["kind"] for f in features if f["part"] == "value"}
    names, columns = list(kinds), []
    for index, (name, kind) in enumerate(kinds.items()):
        if kind == "text":
            topics = old["topics"][name]
            fields = {"type": "text", "words": topics["words"], "idf": topics["rarity"]}
            columns.append(fields | {"column": name, "components": topics["loadings"]})
        elif kind == "latitude":
            columns.append({"type": "geo_point", "latitude": name, "longitude": names[index + 1]})
        elif name in old["levels"]:
            # Format 1 merged all spellings of a level that differ in case or spacing.
            fields = {"column": name, "levels": old["levels"][name], "normalization": "case"}
            columns.append(fields | {"type": "category" if kind == "category" else "ordinal"})
        elif name in old["dates"]:
            columns.append({"type": "date", "column": name})
        elif kind == "number":
            columns.append({"type": "number", "column": name, "constant": None, "tolerance": 0.0})
    return {
        "columns": columns,
        "derived_features": [feature for feature in features if feature["part"] != "value"],
        "fill_values": old["medians"],
    }


def _migrate_metric(old: State) -> State:
    selection = {"feature_indices": old["sources"], "indicator_codes": old["levels"]}
    if old["named"]:
        fields = {"selection": selection, "centers": old["centres"], "weights": old["weights"]}
        return fields | {"type": "named", "name": old["named"]}
    norm = {
        "weights": old["weights"],
        "p": old["p"],
        "is_categorical": old["mismatches"],
        "geo_point_starts": old["places"],
        "vector_ranges": [],
    }
    if not (curves := old["curves"]):
        return {"type": "minkowski", "selection": selection, "norm": norm}
    return {
        "type": "spline",
        "feature_indices": old["sources"],
        "spline_indices": curves["bent"],
        "knot_heights": curves["heights"],
        "additive_model": _migrate_additive_model(curves),
        "norm": norm,
    }


def _migrate_additive_model(curves: State) -> State:
    return {
        "feature_indices": curves["knots"]["features"],
        "knot_offsets": curves["knots"]["starts"],
        "knot_values": curves["knots"]["values"],
        "effects": curves["effects"],
    }


def _migrate_member(old: State) -> State:
    adjustment = None
    if old["trend"] and old["best_params"]["adjust"]:
        model = _migrate_additive_model(old["distance"]["curves"])
        adjustment = {"type": "gam", "additive_model": model, "log_offset": old["trend"]["offset"]}
    return {
        "metric": None,
        "n_neighbors": old["best_params"]["n_neighbors"],
        "weight_function": old["best_params"]["weights"],
        "inverse_temperature": 1.0,  # format 1 multiplied it into the metric's weights
        "power": 0.0,
        "distance_offset": 1.0,
        "duplicate_factor": 1.0,
        "max_share": 1.0,
        "share": 1.0,
        "adjustment": adjustment,
    }


def _recover_validation_loss(old: State) -> float | None:
    """Return the chosen setting's mean squared error or Brier score, if the leaderboard has it."""
    losses = old["leaderboard"].filter("chosen")["loss"]
    if losses.is_empty() or old["scoring"] not in ("rmse", "brier"):
        return None
    if old["scoring"] == "rmse":
        return losses[0] ** 2
    return losses[0] / 2 if len(old["classes"]) == 2 else losses[0]  # format 1 summed both classes
