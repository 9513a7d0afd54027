"""Printed output of `TableNeighbors.explain` and `audit_table`."""

from types import SimpleNamespace

import polars as pl
import pytest

import vicinal
from vicinal._inspection.audit_formatting import format_audit

CUSTOMERS = pl.DataFrame(
    {
        "customer_id": ["C-1", "C-2", "C-3", "C-4"],
        "age": [30, 31, 60, 62],
        "city": ["Oslo", "Oslo", "Bergen", "Oslo"],
    }
)


def test_similar_rows_are_listed_with_their_differing_columns():
    index = vicinal.TableNeighbors(2, roles={"customer_id": "id"}).fit(CUSTOMERS)
    explanation = index.explain(CUSTOMERS[0], leave_out=True)
    (table,) = explanation.format().blocks
    assert table.title == "The 2 rows most similar to customer_id C-1"
    assert table.header == ["", "Distance", "Differs most in", "age", "city"]
    distance = f"{explanation.neighbors['distance'][0]:.4g}"
    assert table.rows[:2] == [
        ["Query", "", "", "30", "Oslo"],
        ["customer_id C-2", distance, "age", "31", "Oslo"],
    ]
    assert (1, 4) in table.highlighted
    assert (1, 3) not in table.highlighted


@pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")
def test_query_without_eligible_rows_names_the_rule():
    same_city = vicinal.NeighborFilter(exact_match=["city"])
    index = vicinal.TableNeighbors(2, neighbor_filter=same_city).fit(CUSTOMERS)
    text = " ".join(str(index.explain(CUSTOMERS[2], leave_out=True)).split())
    assert "No row is eligible" in text
    assert text.endswith("the same city.")


def test_audit_states_each_finding_in_a_sentence():
    rows = pl.DataFrame(
        {"price": [950, 8700, 9900, 9100, 9100], "name": ["a", "Smith", "Smith", "Smith", "Smiht"]}
    )
    outliers = {
        "row": [0, 4, 2, 1],
        "is_flagged": [True, True, True, False],
        "column": ["price", "name", None, "price"],
        "expected": ["9200.0", "Smith", None, "9000.0"],
        "neighbors": [[1, 2, 3], [0, 1, 2], [], [2]],
    }
    label_errors = {
        "row": [3, 0, 1, 2, 4],
        "is_flagged": [True, False, False, False, False],
        "label": ["no", "yes", "yes", "yes", "yes"],
        "suggested": ["yes"] * 5,
        "neighbors": [[1, 2]] * 5,
    }
    audit = SimpleNamespace(
        outliers=pl.DataFrame(outliers),
        duplicates=pl.DataFrame({"row": [3], "other_row": [4], "differing_columns": [["name"]]}),
        label_errors=pl.DataFrame(label_errors),
        rows=rows,
        roles={"price": "number", "name": "category"},
        target_name="paid",
    )
    summary, *tables = format_audit(audit)
    assert "3 rows (60.0%) with a suspect value, 0 exact duplicates, 1 near duplicate" in summary
    assert [row[1] for table in tables for row in table.rows] == [
        "row 0: price is 950, where its 3 most similar rows have 8,700 to 9,900",
        "row 4: name is 'Smiht', where 2 of its 3 most similar rows have 'Smith' "
        "and none has 'Smiht'",
        "row 2: no other row is similar to it; price is 9,900",
        "row 3 and row 4 differ only in name ('Smith' vs. 'Smiht')",
        "row 3: paid is 'no', where all of its 2 most similar rows have 'yes'",
    ]
