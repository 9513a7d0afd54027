"""Table files in memory, for the tests of the readers."""

import io
import warnings
import zipfile

import polars as pl
import xlsxwriter

from vicinal import read_table

CLEAN_CSV = "name,size,price\nash,1,2.5\nelm,2,1200.5\noak,3,-300\nyew,4,0.25\n"
CLEAN_TABLE = pl.read_csv(CLEAN_CSV.encode())
CLEAN_ARFF = """% trees
@RELATION 'some trees'
@attribute 'name' {ash, 'elm', oak, yew}
@attribute size INTEGER
@attribute "price" real
@data
'ash',1,2.5
% a comment
"elm", 2, 1200.5 % another
{0 oak, 1 3, 2 -300}
yew\t4 .25
"""


def encode_text(content):
    return content.encode() if isinstance(content, str) else content


def read_with_warnings(content, **options):
    """Return the table and the text of all warnings."""
    with warnings.catch_warnings(record=True, action="always") as records:
        table = read_table(io.BytesIO(encode_text(content)), **options)
    return table, "\n".join(str(record.message) for record in records)


def read_content(content, **options):
    return read_with_warnings(content, **options)[0]


def write_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def make_workbook(edit=None, is_1904=False, **sheets):
    """Write each sheet's rows from column B on, then call `edit(workbook, last_sheet)`."""
    buffer = io.BytesIO()
    options = {"default_date_format": "dd/mm/yyyy", "date_1904": is_1904, "in_memory": True}
    with xlsxwriter.Workbook(buffer, options) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
        if edit:
            edit(workbook, sheet)
    return buffer.getvalue()
