"""Run scikit-learn's own installed tests with Vicinal's estimators and functions swapped in.

    python tests/scikit_learn_suite.py [pytest options]

Each expected failure is a difference that docs/scikit-learn.md lists. It is strict: the test must
fail, and with the stated exception.
"""

import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import pytest
from sklearn import impute, neighbors

from vicinal import _neighbors

TEST_FILES = [
    "neighbors/tests/test_neighbors.py",
    "neighbors/tests/test_neighbors_pipeline.py",
    "neighbors/tests/test_graph.py",
    "neighbors/tests/test_lof.py",
    "impute/tests/test_knn.py",
    "impute/tests/test_common.py",
]


class ExpectedFailure(NamedTuple):
    reason: str
    exception: type[BaseException]
    test_patterns: list[str]


NOT_IN_KD_TREE = ["braycurtis", "canberra", "haversine", "mahalanobis", "minkowski", "seuclidean"]
EXPECTED_FAILURES = [
    ExpectedFailure(
        "the private _fit_method is always 'brute'", AssertionError, ["test_auto_algorithm*_tree]"]
    ),
    ExpectedFailure(
        "`algorithm` is a hint, so it causes no error or warning",
        pytest.fail.Exception,
        [
            "test_neighbors_minkowski_semimetric_algo_*",
            "test_predict_sparse_ball_kd_tree*",
            *(f"test_neighbors_metrics*-{metric}]" for metric in NOT_IN_KD_TREE),
        ],
    ),
    ExpectedFailure(
        "haversine takes sparse input, and checks its two columns in fit",
        pytest.fail.Exception,
        ["test_neighbors_validate_parameters*"],
    ),
    ExpectedFailure(
        "rows within a radius are always sorted by distance",
        AssertionError,
        [
            "test_k_and_radius_neighbors_train_is_not_query",
            "test_k_and_radius_neighbors_duplicates*",
        ],
    ),
    ExpectedFailure(
        "a VI that is not positive semi-definite is rejected",
        ValueError,
        ["*_brute_backend*-mahalanobis]"],
    ),
]


class SwapPlugin:
    def pytest_configure(self):
        replacements = {name: getattr(_neighbors, name) for name in _neighbors.__all__}
        impute.KNNImputer = impute._knn.KNNImputer = replacements.pop("KNNImputer")
        for name in replacements.keys() & neighbors.__all__:
            setattr(neighbors, name, replacements[name])

    def pytest_collection_modifyitems(self, items):
        for item in items:
            for reason, exception, patterns in EXPECTED_FAILURES:
                if any(fnmatchcase(item.name, pattern) for pattern in patterns):
                    item.add_marker(pytest.mark.xfail(reason=reason, raises=exception, strict=True))


if __name__ == "__main__":
    package = Path(neighbors.__file__).parents[1]
    paths = [str(package / name) for name in TEST_FILES]
    # The fixtures are in the package's conftest.py, which pytest skips if it guesses a lower root.
    options = [f"--confcutdir={package}", "-q", "-p", "no:cacheprovider", "--disable-warnings"]
    sys.exit(pytest.main([*paths, *options, *sys.argv[1:]], plugins=[SwapPlugin()]))
