import json
import warnings
from dataclasses import asdict
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vicinal._schema.column_type import ColumnType, ParseOptions
from vicinal._schema.inference import apply_types, infer_target, infer_types
from vicinal.exceptions import VicinalWarning

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")
SETTINGS = settings(max_examples=40, derandomize=True, deadline=None, database=None)
HOURS_TEXT = [f"{hour}:00:00" for hour in range(12)]
TOKYO_TIMES = pl.Series([datetime(2024, 5, 5, 12)]).dt.replace_time_zone("Asia/Tokyo")
UTC_MIDNIGHT = datetime(2024, 1, 1, tzinfo=UTC)


def infer_values(values, kind=None, name="a", **options):
    kinds = {name: kind} if kind else None
    return infer_types({name: values}, kinds, ParseOptions(**options)).frame[name].to_list()


def convert_new_values(training, new):
    """Convert `new` to the type of `training`, after that type has passed through JSON."""
    saved = json.dumps(asdict(infer_types({"a": training}).types["a"]))
    types = {"a": ColumnType(**json.loads(saved))}
    converted = apply_types({"a": new}, types)
    assert apply_types(converted, types).equals(converted)
    return converted["a"].to_list()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ([" 1", "2 ", "+3"], [1, 2, 3]),
        (["$1,200.50", "(300)", "-$4", "$(5)", "−6", "7-"], [1200.5, -300, -4, -5, -6, -7]),
        (["7.5%", "12 %", "(1%)"], [0.075, 0.12, -0.01]),
        (["1.200,50 €", "3,5", "1.000"], [1200.5, 3.5, 1000]),
        (["1\u202f200,5", "1'000", "EUR 3"], [1200.5, 1000, 3]),
        (["€1.5M", "€300K", "EUR 20"], [1.5e6, 3e5, 20]),
        (["$2bn", "$5m"], [2e9, 5e6]),
        ([f"{n}K" for n in range(12)] + ["1.5M"], [*range(0, 12_000, 1000), 1.5e6]),
        ([f"{n} K" for n in range(12)], list(range(12))),
        (["1 days 06:00:00", "0 days 00:30:00", "2 days, 0:00:00"], [30, 0.5, 48]),
        (["3", "3.0", "2.5"], [3, 3, 2.5]),
        (["1,20,000", "5"], [120000, 5]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1.200 €", "850 €", "12.345 €"], [1200, 850, 12345]),
        (["1.459", "2", "1.234"], [1.459, 2, 1.234]),
        (["$   1,200.00", "$ -  ", "$  (3.00)"], [1200, 0, -3]),
        ([f"{n}:30" for n in range(12)], [n + 0.5 for n in range(12)]),
        ([f"{n or 12}:15:00 PM" for n in range(12)], [n + 12.25 for n in range(12)]),
        (["45:00", *(f"{n}:30:00" for n in range(11))], [0.75, *(n + 0.5 for n in range(11))]),
        (["1,5E+03", ",5"], [1500, 0.5]),
        (["1", "NA", "?", "-", "None", "#DIV/0!", "", "2"], [1, *[None] * 6, 2]),
        (["1.5", "2.5", "inf"], [1.5, 2.5, None]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        ([f"{n}.5 kg" for n in range(12)], [n + 0.5 for n in range(12)]),
    ],
)
def test_numbers_are_parsed(text, expected):
    assert infer_values(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        ["007", "012", "345"],
        ["1", "2", "3+"],
        ["None", "Some", "-"],
        ["1.2.10", "1.3.11"],
        ["10.0.0.1", "10.0.0.2"],
        ["123456789012345678901234", "1"],
        ["9300000000000000001", "9300000000000000002"],
        [*map(str, range(1, 1000)), "007"],
        ["true", "false", "maybe"],
        ["1:10", "1:20", "1:10"],
        ["10-19", "20-29"],
        ["008.45", "038.11", "345.10", "345.1"],
        ["1.9", "1.10", "1.1"],
        ["9007199254740993", "9007199254740992", "0.5"],
        ["+15550100", "+15550101"],
        ["$500", "€500", "¥500"],
        ["5%", "7"],
        [f"{n} kg" for n in range(30)] + ["5 lb"],
        ["3B", "12A", "4K"],
        ["EU", "NA", "AS"],
        ["EMEA", "NA", "APAC"],
        ["AA", "Aa", "aa"],
        ["May", "June"],
    ],
)
def test_codes_and_words_stay_text(text):
    assert infer_values(text) == text


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-14", "2024/3/14", "14/03/2024", "3/14/24", "14.03.2024", "14-Mar-24"),
        *("March 14, 2024", "Thu, 14th of March 2024", "14MAR2024", "2024年3月14日"),
    ],
)
def test_dates_are_parsed(text):
    assert infer_values([text, None]) == [date(2024, 3, 14), None]


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-14 15:09:00", "2024-03-14T15:09:00.000Z", "3/14/2024 3:09 PM"),
        *("2024-03-14T20:39:00+05:30", "2024-03-14 11:39-0330"),
        *("2024-03-14 16:09 GMT+1", "3/14/2024 11:09 AM EDT", "14MAR2024:15:09:00"),
        "14-MAR-24 03.09.00.000000 PM",
    ],
)
def test_times_are_parsed_and_converted_to_utc(text):
    assert infer_values([text])[0].replace(tzinfo=None) == datetime(2024, 3, 14, 15, 9)


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["007", "012"], ["007"], ["007"]),
        (["007", "012"], [7], ["007"]),
        (["007", "012"], ["7", "x", None], ["007", "x", None]),
        (["1", "2", "x", "y"], [1.0, None], ["1", None]),
        (["13/02/2024"], ["01/02/2024"], [date(2024, 2, 1)]),
        (["02/13/2024"], ["01/02/2024"], [date(2024, 1, 2)]),
        (["02/13/2024"], ["2024-02-01"], [date(2024, 2, 1)]),
        (["02/13/2024"], [None], [None]),
        (["1,5"], ["1,234"], [1.234]),
        ([1.5], ["$2", "oops"], [2, None]),
        (["EU", "NA"], ["NA", "?"], ["NA", None]),
        (HOURS_TEXT, [timedelta(hours=5)], [5]),
        ([timedelta(hours=1)], ["5:00:00"], [18_000]),
        ([timedelta(hours=1)], [time(5)], [18_000]),
        ([f"{n} min" for n in range(12)], [timedelta(hours=1)], [60]),
        ([0.2, 0.6], ["80%"], [0.8]),
        ([20, 60], ["80%"], [80]),
        (["20%", "60%"], ["80%", "0.5"], [0.8, 0.5]),
        (["$5"], ["USD 6", "7"], [6, 7]),
        (TOKYO_TIMES, [datetime(2024, 1, 1, 9)], [UTC_MIDNIGHT]),
        (TOKYO_TIMES, ["2024-01-01 09:00"], [UTC_MIDNIGHT]),
        (TOKYO_TIMES, [UTC_MIDNIGHT], [UTC_MIDNIGHT]),
        (["2024-05-05 12:00+09:00"], [datetime(2024, 1, 1, 9)], [UTC_MIDNIGHT]),
        ([datetime(2024, 5, 5, 12)], [UTC_MIDNIGHT], [datetime(2024, 1, 1)]),
        ([[1, 2, 3]], ["[4, 5.5, 6]"], [[4, 5.5, 6]]),
        ([1.5], [None], [None]),
        ([True, False], ["TRUE", "no"], [True, False]),
        (["True", "FALSE", "NA"], ["1.0", "0", "yes"], [True, False, True]),
        (["1", "0"], ["TRUE", "false", ""], [1, 0, None]),
        (["007", "012"], ["7.0", "7.5"], ["007", "7.5"]),
        (["a", "b"], ["TRUE"], ["TRUE"]),
        (["a", "b"], [" a", "NA", "e\u0301"], ["a", None, "é"]),
    ],
)
def test_new_data_is_typed_as_in_training(training, new, expected):
    assert convert_new_values(training, new) == expected


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (["5:00:00", "6:00:00"], [timedelta(hours=5)], "holds durations"),
        ([5.0, 6.0], [timedelta(hours=5)], "no unit of time"),
        ([2.5, 6.0], ["5%"], "no percent sign"),
        ([0.2, 0.6], ["0.5%"], "no percent sign"),
        (["2%", "6%"], [5.0], "Write 5% or 0.05"),
        (["$5"], ["€5"], "its unit is '\\$'"),
        ([f"{n} kg" for n in range(12)], ["5 lb"], "its unit is 'kg'"),
        ([datetime(2024, 5, 5, 12)], TOKYO_TIMES, "has a time zone"),
        (
            ["2024-01-05 12:00+01:00", "2024-07-05 12:00+02:00"],
            ["2024-01-01 09:00"],
            "no time zone",
        ),
        (
            [datetime(2024, 1, 1, tzinfo=ZoneInfo("Europe/Paris"))],
            [datetime(2024, 3, 31, 2, 30)],
            "Europe/Paris skips",
        ),
    ],
)
def test_new_data_in_an_unknown_unit_raises(training, new, message):
    with pytest.raises(ValueError, match=message):
        convert_new_values(training, new)


def test_ambiguous_day_order_raises():
    with pytest.raises(ValueError, match=r"'01/02/2024' \(row 0\).*day_first=True"):
        infer_values(["01/02/2024"])
    with pytest.raises(ValueError, match=r"day first in '13/02/2024'.*month first"):
        infer_values(["13/02/2024", "02/14/2024"])
    with pytest.raises(ValueError, match="year first or last"):
        infer_values([f"24-01-{day:02}" for day in range(1, 9)])
    assert infer_values(["01/02/2024"], day_first=True) == [date(2024, 2, 1)]
    assert infer_values(["01/02/2024"], day_first=False) == [date(2024, 1, 2)]


def test_other_columns_resolve_an_ambiguous_notation():
    typed = infer_types({"a": ["1.234"], "b": ["2,5"], "c": ["1/2/2024"], "d": ["30/1/2024"]})
    assert typed.frame.row(0) == (1234, 2.5, date(2024, 2, 1), date(2024, 1, 30))


def test_columns_with_different_decimal_marks_keep_them_in_new_data():
    types = infer_types({"a": ["0.500"], "b": ["2,5"]}).types
    assert apply_types({"a": ["3.000"], "b": ["3,5"]}, types).row(0) == (3, 3.5)


@pytest.mark.parametrize(
    ("name", "text", "year"),
    [
        *((name, "15/03/49", 1949) for name in ["DOB", "patientDob", "date of birth", "birthday"]),
        *((name, "15/03/49", 2049) for name in ["adobe_renewal", "stubborn", "Dobson"]),
        ("birth", "15/03/2148", 2148),
    ],
)
def test_two_digit_year_is_in_the_past_only_for_a_date_of_birth(name, text, year):
    assert infer_values([text], name=name) == [date(year, 3, 15)]


@pytest.mark.parametrize(
    ("text", "expected", "message"),
    [
        ([*map(str, range(30)), "1O"], [*range(30), None], r"became missing: '1O' \(row 30\)"),
        (["x", "?", " ?"], ["x", None, None], r"Read '\?' as missing: 2 values in 'a'"),
        (["yes", "no", "NA"], ["yes", "no", None], "Read 'NA' as missing"),
        (["1,234"], [1234], r"'1,234' .* was read as 1234"),
        ([*map(str, range(30)), ">30"], list(range(31)), "as their bounds: '>30'"),
    ],
)
def test_every_loss_and_assumption_is_reported(text, expected, message):
    with pytest.warns(VicinalWarning, match=message):
        assert infer_values(text) == expected


@pytest.mark.parametrize("kind", [None, "number"])
@pytest.mark.parametrize("bound", [">80", "< 5", "80+", "≥80", "<LOD", "over 80", "80 or more"])
def test_censored_target_raises(kind, bound):
    with pytest.raises(ValueError, match=r"censored.*missing_values="):
        infer_target([*map(str, range(40)), *[bound] * 10], kind)


def test_censored_values_can_be_declared_missing():
    target = infer_target(["1", "2", ">80"], "number", ParseOptions(missing_values=">80"))
    assert target.frame["target"].to_list() == [1, 2, None]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([" <=50K", "NA", "1.0"], "label", [" <=50K", "NA", "1.0"]),
        ([" 1.10", "1.1", "NA"], "category", ["1.10", "1.1", None]),
        (["10115", "7", "NA"], "category", [10115, 7, None]),
        (["NA", " low", "?"], ["NA", "low"], ["NA", "low", None]),
        (pl.Series(["10115", "NA", " x"], dtype=pl.Categorical), None, ["10115", "NA", " x"]),
        (pl.Series(["007", "1"], dtype=pl.Categorical), "number", [7, 1]),
    ],
)
def test_declared_kind_is_not_inferred_again(values, kind, expected):
    assert infer_values(values, kind) == expected


def test_typed_frame_is_not_inferred_again():
    typed = infer_types({"code": ["007", "12"], "price": ["1,5", "2"]})
    again = infer_types(typed.take([1]))
    assert (again.frame.row(0), again.types) == (("12", 2), typed.types)
    assert infer_types(typed, {"code": "number"}).frame["code"].to_list() == [7, 12]


def test_apply_types_matches_columns_by_name():
    types = {"bill_length": ColumnType("number"), "sex": ColumnType("text")}
    frame = pl.DataFrame({"note": ["?"], "sex": ["x"], "Bill Length ": [3]})
    assert apply_types(frame, types).to_dicts() == [{"bill_length": 3, "sex": "x"}]
    with pytest.raises(ValueError, match=r"no column 'sex'\. Did you mean 'sexe'"):
        apply_types(frame.rename({"sex": "sexe"}), types)


@SETTINGS
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €"]),
)
def test_any_amount_reads_back(cents, marks, layout):
    text = [layout.format(f"{c / 100:,.2f}".translate(str.maketrans(",.", marks))) for c in cents]
    assert infer_values(text) == [c / 100 for c in cents]


@SETTINGS
@given(
    st.lists(st.integers(-9000, 27_000), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m-%d-%y", "%B %d, %Y", "%a %d %b %Y", "%Y.%m.%d"]),
)
def test_any_date_reads_back(offsets, layout):
    days = [date(1975, 1, 31) + timedelta(offset) for offset in [0, *offsets]]
    assert infer_values([day.strftime(layout) for day in days]) == days


def infer_with_warnings(text, kind=None):
    with warnings.catch_warnings(record=True, action="always") as records:
        values = infer_values(text, kind)
    return values, "\n".join(str(record.message) for record in records)


@SETTINGS
@given(st.lists(st.text("0123456789.,-/:$%()>K eTjan٣[]", max_size=12), min_size=1, max_size=3))
def test_no_value_becomes_missing_without_a_warning_that_names_it(text):
    for kind in (None, "number", "date"):
        try:
            values, messages = infer_with_warnings(text, kind)
        except ValueError as error:
            assert "olumn 'a'" in str(error)
            continue
        for original, value in zip(text, values, strict=True):
            assert value is not None or not original.strip() or repr(original.strip()) in messages


# No two of these are variants of one value.
DISTINCT_VALUES = [
    *("7", "007", "07.5", "7.5", "7.50", "$8", "€8", "700%", "7 kg", "7 lb", ">7", "7K", "7000"),
    *("9007199254740993", "9007199254740992", "AA", "Aa", "NA", "?", "-"),
]


@settings(SETTINGS, max_examples=120)
@given(
    st.lists(st.sampled_from(DISTINCT_VALUES), min_size=2, max_size=2, unique=True), st.booleans()
)
def test_no_two_values_are_merged_without_a_warning_that_names_one(pair, has_other_numbers):
    others = [f"{n}.25" for n in range(40)] if has_other_numbers else []
    (first, second, *_), messages = infer_with_warnings(pair + others)
    assert first != second or any(repr(text) in messages for text in pair)
