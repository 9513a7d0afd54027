import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_files import CLEAN_CSV, read_content, read_with_warnings

from vicinal._io.formats import base


@pytest.mark.parametrize(
    ("content", "columns", "height"),
    [
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", ["1", "2", "3"], 2),
        ("5.1,3.5,setosa\n", ["1", "2", "3"], 1),
        ("1,2,3\n4,5,6\n", ["1", "2", "3"], 2),
        ("?,?,rare\n1,2,a\n3,4,a\n", ["1", "2", "3"], 3),
        (",,a\n1,2,a\n3,4,b\n", ["1", "2", "3"], 3),
        ("p,x,s\ne,x,y\np,b,s\n", ["1", "2", "3"], 3),
        ('18.0  8  307.\t"chevy impala"\n15.0  ?  350.\t"buick"\n', ["1", "2", "3", "4"], 2),
        ("color,shape\nred,round\nred,flat\n", ["color", "shape"], 2),
        ("0,1,2\n0.5,0.1,0.2\n", ["0", "1", "2"], 1),
        ("country,2019,2020\nChad,5,7\nPeru,9,3\n", ["country", "2019", "2020"], 2),
        ("1,2,3,label\n0.5,0.1,7,a\n0.5,0.1,7,a\n0.2,0.3,8,a\n", ["1", "2", "3", "label"], 3),
        (",x\n0,1.5\n1,2.5\n", ["column_1", "x"], 2),
        ('"x","y"\n"1",5,6\n"2",7,8\n', ["column_1", "x", "y"], 2),
        ("a,a,,a_2\n1,2,3,4\n", ["a", "a_3", "column_3", "a_2"], 1),
        ("a,b,c,d\n1,,,\n,2,,\n", ["a", "b", "c", "d"], 2),
        ("city\nNew York\nParis, Texas\nSan Jose\nRome\n", ["city"], 4),
        ("x\n1,5\n2,5\n3\n", ["x"], 3),
        ("when\n2024-01-01 10:00\n2024-01-02 11:00\n", ["when"], 2),
        ("x^2,*,^a$\nx^y,1,2\n", ["x^2", "*_", "^a$_"], 1),
        ('"two\nlines",b\n1,2\n', ["two lines", "b"], 1),
    ],
)
def test_header_is_detected(content, columns, height):
    table = read_content(content)
    assert (table.columns, table.height) == (columns, height)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("kg,n\n1.250,1\n3,2\n2.500,3", [1.25, 3, 2.5]),
        ("kg,n\n1.200,1\n850,2", [1.2, 850]),
        ("kg\tn\n1.250\t1\n3\t2", [1.25, 3]),
        ("kg\tn\n1.200\t1\n850\t2", [1200, 850]),
        ("kg;n\n1.250;1\n3;2", [1250, 3]),
        ("kg;n\n1.250;0.5\n3;2", [1.25, 3]),
        ("kg;n\n1,234;x\n", [1.234]),
    ],
)
def test_decimal_mark_follows_the_evidence_of_the_file(content, expected):
    assert read_content(content)["kg"].to_list() == expected


@pytest.mark.parametrize(
    "content",
    [
        "quality,price\nGood,10\nPoor,3\nGood,12\nAverage,7",
        "artist,sales\nAbba,10\nQueen,3\n*NSYNC,",
        "company,sales\nShell,10\nEni,3\nTotal,",
        "company,sales,staff\nShell,10,1\nEni,3,2\nTotal,13,9",
        "quality,judge,price\nGood,Ann,10\nPoor,Bo,4\nAverage,Cy,7",
        "a,b\nunknown,none\n1,2\n3,4\n5,6",
        "a,b\n-,-\n1,2\n3,4\n-,6\n7,8",
        CLEAN_CSV + ",10,7",
        'x\n0.1\n""\n0.9',
        "x\n0.1\n\n0.9",
        'x\n0.1\n0.9\n""',
        "x,y\n1,2\n,\n3,4",
        "x,y\n1,2\n3,4\n,",
    ],
)
def test_record_that_resembles_a_footer_or_units_is_kept(content):
    assert read_content(content + "\n").height == content.count("\n")


@pytest.mark.parametrize(
    "footer",
    [
        *("Total;1.203,50", "Mean;401,17", "Total;1.204\n\nPrices as of May", "Source: shop;"),
        *("Total sales;1.203,50", "Summe;1.203,50\n;\n;"),
    ],
)
def test_footer_is_omitted(footer):
    assert read_content(f"item;price\na;1.200,50\nb;1\nc;2\n{footer}\n").height == 3


@pytest.mark.parametrize("note", ["Total,", "Exported on 3 March 2024,", "Exported in March"])
def test_lone_text_below_a_numeric_column_is_a_note(note):
    table, messages = read_with_warnings(f"id,n\n1,5\n2,6\n3,9\n{note}\n")
    assert table["id"].to_list() == [1, 2, 3]
    assert note.rstrip(",") in messages


@pytest.mark.parametrize("has_header", [False, True])
def test_wide_file_is_read_alike_by_the_fast_path(monkeypatch, has_header):
    rows = [[row * column + column % 2 / 4 for column in range(1, 151)] for row in range(45)]
    lines = [",".join(f"{value:g}" for value in row) for row in rows]
    header = [",".join(f"x{column}" for column in range(150))] * has_header
    monkeypatch.setattr(base, "BATCH_CELL_COUNT", 10_000)
    assert read_content("\n".join(header + lines)).rows() == list(map(tuple, rows))


def test_extra_field_does_not_shift_the_names():
    with pytest.raises(ValueError, match="Line 4 has 4 fields"):
        read_content("ticket,age,paid\n101,30,5,\n102,41,7,\n103,25,9,recheck\n104,52,4,\n")


def test_unnamed_column_that_is_first_used_late_is_kept():
    table = read_content("a,b,\n" + "1,2,\n" * 250 + "3,4,estimated\n")
    assert (table.height, table.row(-1)) == (251, (3, 4, "estimated"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            '1,"Single 7\\"",1\n2,"Album",1\n3,"Single 12\\"",1',
            ['Single 7"', "Album", 'Single 12"'],
        ),
        ('1,"a\rb",1\n2,"x, ""y""",1\n3, z ,1\n4,"C:\\",1', ["a\rb", 'x, "y"', " z ", "C:\\"]),
        ('1,"a\rb",1\n\n2,"x, ""y""",1\n3, z ,1', ["a\rb", 'x, "y"', " z "]),
        ('1,5" disk,1\n2,"two\nlines",1', ['5" disk', "two\nlines"]),
    ],
)
def test_quoted_fields_are_read_verbatim(content, expected):
    assert read_content(f"id,title,n\n{content}\n", text=True)["title"].to_list() == expected


def test_unmatched_quote_takes_in_no_rows():
    lines = ["review,stars", "fine,3", '"never closed,1', "good,4", 'only 12",2', "bad,1"]
    table = read_content("\n".join(lines).replace(",", "\t"))
    assert table["review"].to_list() == [line.split(",")[0] for line in lines[1:]]
    lines[4] = '"quoted",2'
    with pytest.raises(ValueError, match="Line 3 opens a quote"):
        read_content("\n".join(lines))


@pytest.mark.parametrize("row_count", [1, 300])
def test_doubled_tab_between_numbers_is_one_separator(row_count):
    table = read_content("15.2\t14.8\t1\n" * row_count + "14.1\t\t14.1\t2\n16.6\t15.4\t2\n")
    assert table.rows()[-2:] == [(14.1, 14.1, 2), (16.6, 15.4, 2)]


def test_orange_type_rows_are_skipped_above_text_columns():
    table = read_content("age\teye\tlens\nd\td\td\n\t\tclass\nold\tleft\tsoft\nnew\tleft\tnone\n")
    assert table["lens"].to_list() == ["soft", "none"]


def test_movielens_double_colons_are_separators():
    table = read_content("1::Heat, The (1995)::5\n2::Alien: Cut (1979)::3\n")
    assert table.rows() == [(1, "Heat, The (1995)", 5), (2, "Alien: Cut (1979)", 3)]


@pytest.mark.parametrize(
    "last_line",
    [
        *("x,7,1.5", "x,7.5,1.5", "x,NA,nan", 'x,7,"$2"', '"x\ny",7,1.5', "x,007,1.5", "x,7,01.5"),
        *("x,7", "x,7,", "\nx,0,0", "Total,179700,179850", "Total,5,5", "name,a,b", '5" x,1,1'),
    ],
)
@pytest.mark.parametrize("name", ["w", "01", '"w\nw"'])
def test_batches_and_the_fast_path_change_nothing(monkeypatch, name, last_line):
    content = "name,a,b\n" + "".join(f"{name},{n},{n}.25\n" for n in range(600)) + last_line
    expected, expected_messages = read_with_warnings(content)
    monkeypatch.setattr(base, "BATCH_CELL_COUNT", 600)
    table, messages = read_with_warnings(content)
    assert (table.schema, messages) == (expected.schema, expected_messages)
    assert table.equals(expected)


@pytest.mark.parametrize(
    ("field", "expected"), [("x", "x"), ("x ", "x"), (" ?", None), ("?", None), ("x\xa0", "x")]
)
def test_last_field_of_a_large_file_is_cleaned(monkeypatch, field, expected):
    monkeypatch.setattr(base, "BATCH_CELL_COUNT", 10_000)
    table = read_content("n,word\n" + "1,a b\n" * 12_000 + f"2,{field}")
    assert table.row(-1) == (2, expected)


def test_text_that_starts_like_zlib_data_is_read(monkeypatch):
    monkeypatch.setattr(base, "BATCH_CELL_COUNT", 200)
    assert read_content("x^2,y\n" + "x^3,1\n" * 200).height == 200
    assert read_content("x^2,y\n" + "2,1\n" * 200).height == 200


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text('ab ,;\t"\n\r\\é=', min_size=1, max_size=6), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_output_of_the_csv_module_reads_back(cells, separator, quoting):
    file = io.StringIO()
    rows = [(str(index), f"<{cell}", "z") for index, cell in enumerate(cells)]
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([("n", "cell", "end"), *rows])
    assert read_content(file.getvalue(), text=True).rows() == rows


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["ash", "Total", "Mean", "*x", "Note: x", "two words", "name", "-"]),
            st.sampled_from(["", "1", "2", "3", "kg", "size"]),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_no_row_is_lost_without_a_warning_that_names_it(rows):
    rows = [("elm", "1"), ("oak", "2"), *rows]
    content = "\n".join(map(",".join, [("name", "size"), *rows]))
    table, messages = read_with_warnings(content, text=True, header=True)
    kept = table.fill_null("").rows()
    for row in rows:
        if row in kept:
            kept.remove(row)
        else:
            assert ("repeat" if row == ("name", "size") else " ".join(row).strip()) in messages
