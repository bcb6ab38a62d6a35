import io
import re
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, InlineFont, TextBlock
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from support.importing import read_questions

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.questions import preview_questions

HEADER = ["context", "question", "answer"]
MARCH_5 = date(2027, 3, 5)
FORMAT_CASES = [
    (3, "General", "3"),
    (0.1 + 0.2, "General", "0.3"),
    (1e-7, "General", "0.0000001"),
    (123456789012, "General", "123456789012"),
    (True, "General", "TRUE"),
    (7, "000", "007"),
    (7, "@", "7"),
    (2.1, "0.00", "2.10"),
    (2.5, "0", "2.5"),
    (1250, "#,##0", "1250"),
    (10 / 3, "0.00", "3.33"),
    (0.31, "# ?/?", "0.31"),
    (0.5, "#.##", "0.5"),
    (0.12, "0%", "12%"),
    (0.0725, "0.0%", "7.25%"),
    (1234.5, '"$"#,##0.00', "$1234.50"),
    (1234.5, "#,##0.00\\ [$€-407]", "1234.50 €"),
    (-5, "#,##0_);[Red](#,##0)", "-5"),
    (2500000, '0.0,," million"', "2.5 million"),
    (12, '0" days"', "12 days"),
    (12, 'General" kg"', "12 kg"),
    (551234, "000-0000", "055-1234"),
    (1.75, "# ?/?", "1 3/4"),
    (12345, "0.00E+00", "12345"),
    (MARCH_5, "yyyy-mm-dd", "2027-03-05"),
    (MARCH_5, "d mmmm yyyy", "5 March 2027"),
    (MARCH_5, 'yyyy"年"m"月"d"日"', "2027年3月5日"),
    (MARCH_5, "dddd", "Friday"),
    *[(MARCH_5, code, "2027-03-05") for code in ("dd/mm/yyyy", "mm-dd-yy", "d-mmm-yy", "yy/mm/dd")],
    (MARCH_5, "m/d", "3/5"),
    (datetime(2027, 3, 5, 13, 30), "m/d/yy h:mm", "2027-03-05 13:30"),
    (time(13, 5), "h:mm AM/PM", "1:05 PM"),
    (time(1, 30), "h:mm", "1:30"),
    (83.46 / 86400, "mm:ss.0", "01:23.5"),
]


def build_workbook(*rows):
    workbook = openpyxl.Workbook()
    for row in [HEADER, *rows]:
        workbook.active.append(row)
    return workbook


def encode_workbook(workbook):
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()


def read_answers(data, **options):
    return [question.answers[0] for question in read_questions(data, "book", **options)]


@pytest.mark.parametrize("is_1904_epoch", [False, True])
def test_xlsx_cells_read_as_displayed(is_1904_epoch):
    cases = [*FORMAT_CASES, (timedelta(hours=26, minutes=5), "[h]:mm", "26:05")]
    workbook = build_workbook(*[["", "What?", value] for value, _, _ in cases])
    if is_1904_epoch:
        workbook.epoch = CALENDAR_MAC_1904
    for row, (_, code, _) in enumerate(cases, 2):
        workbook.active.cell(row, 3).number_format = code
    assert read_answers(encode_workbook(workbook)) == [expected for _, _, expected in cases]


def test_xls_cells_read_as_displayed():
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Questions")
    for column, name in enumerate(HEADER):
        sheet.write(0, column, name)
    sheet.write_merge(1, len(FORMAT_CASES), 0, 0, "Shared.")
    for row, (value, code, _) in enumerate(FORMAT_CASES, 1):
        sheet.write(row, 1, "What?")
        sheet.write(row, 2, value, xlwt.easyxf(num_format_str=code))
    questions = read_questions(encode_workbook(workbook), "book.xls")
    assert [(question.context, *question.answers) for question in questions] == [
        ("Shared.", expected) for _, _, expected in FORMAT_CASES
    ]


def test_merged_cells_and_rich_text_are_read():
    rich_text = CellRichText("Ma", TextBlock(InlineFont(b=True), "ra"))
    workbook = build_workbook(["One_x000D_\nTwo", "Who?", rich_text], [None, "Why?", "wear"], [None, "When?", "now"])
    workbook.active.merge_cells("A2:A3")
    questions = read_questions(encode_workbook(workbook), "book.xlsx")
    assert [(question.context, *question.answers) for question in questions] == [
        ("One\nTwo", "Mara"),
        ("One\nTwo", "wear"),
        ("", "now"),
    ]


def test_xlsx_supports_shared_strings_tag_prefixes_and_implicit_references():
    namespace = 'xmlns:x="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    texts = ["<x:t>question</x:t>", "<x:t>answer</x:t>", "<x:t>Where?</x:t><x:rPh><x:t>aid</x:t></x:rPh>"]
    parts = {
        "_rels/workbook.xml.rels": '<R xmlns="r"><Relationship Id="1" Type="a/worksheet" Target="/xl/one.xml"/>'
        '<Relationship Id="2" Type="a/sharedStrings" Target="text.xml"/></R>',
        "workbook.xml": f'<x:workbook {namespace} xmlns:r="r"><x:sheet name="One" r:id="1"/></x:workbook>',
        "text.xml": f"<x:sst {namespace}>{''.join(f'<x:si>{text}</x:si>' for text in texts)}</x:sst>",
        "one.xml": f'<x:worksheet {namespace}><x:row><x:c t="s"><x:v>0</x:v></x:c><x:c t="s"><x:v>1</x:v></x:c></x:row>'
        '<x:row><x:c t="s"><x:v>2</x:v></x:c><x:c t="str"><x:f>A9</x:f><x:v>Hue</x:v></x:c></x:row></x:worksheet>',
    }
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, text in parts.items():
            archive.writestr(f"xl/{name}", text)
    (question,) = read_questions(stream.getvalue(), "book.xlsx")
    assert (question.question, question.answers) == ("Where?", ("Hue",))


def test_formula_errors_are_rejected_only_in_mapped_columns():
    workbook = build_workbook(["", "A?", "#DIV/0!"], ["=A1", "B?", "b"], ["", "C?", "c", "#REF!"])
    preview = preview_questions(encode_workbook(workbook), "book.xlsx")
    assert [(problem.row, problem.cause.split(".")[0]) for problem in preview.problems] == [
        (2, "the answer cell contains the error #DIV/0!"),
        (3, "the context cell has a formula that was never calculated"),
    ]
    assert [question.question for question in preview.questions] == ["C?"]


def test_two_visible_question_sheets_require_selection():
    workbook = build_workbook(["", "Who?", "Mara"])
    old_sheet = workbook.create_sheet("Old")
    old_sheet.append(HEADER)
    old_sheet.append(["", "Who?", "Tomas"])
    preview = preview_questions(encode_workbook(workbook), "book.xlsx")
    assert (preview.sheets, "Choose one" in preview.problems[0].cause) == (["Sheet", "Old"], True)
    assert read_answers(encode_workbook(workbook), sheet="Old") == ["Tomas"]
    with pytest.raises(UserError, match='no sheet "New"'):
        read_answers(encode_workbook(workbook), sheet="New")
    old_sheet.sheet_state = "hidden"
    assert read_answers(encode_workbook(workbook)) == ["Mara"]


def test_cell_in_last_column_exceeds_column_limit():
    workbook = build_workbook(["", "Who?", "Mara"])
    workbook.active["XFD1048576"] = "x"
    with pytest.raises(UserError, match="limit of 1,000 columns"):
        read_answers(encode_workbook(workbook))


@pytest.mark.parametrize(
    "data", [encode_workbook(build_workbook())[:500], b"\xd0\xcf\x11\xe0" + bytes(600)], ids=["xlsx", "xls"]
)
def test_corrupt_workbook_is_rejected(data):
    with pytest.raises(UserError, match="corrupt, encrypted or not a workbook"):
        read_answers(data)


def encode_ods(*rows, row_attributes=""):
    def render_cell(content):
        attributes, text = content if isinstance(content, tuple) else ("", content)
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    padding = '<table:table-cell table:number-columns-repeated="16000"/>'
    body = "".join(
        f'<table:table-row table:number-rows-repeated="{repeat_count}" {row_attributes}>'
        f"{''.join(map(render_cell, cells))}{padding}</table:table-row>"
        for repeat_count, cells in [(1, HEADER), *rows, (1_000_000, [])]
    )
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        table = f'<table:table table:name="Sheet1">{body}</table:table>'
        archive.writestr("content.xml", f"<office:document-content {namespaces}>{table}</office:document-content>")
    return stream.getvalue()


def test_ods_cells_read_as_displayed():
    context = ('table:number-rows-spanned="2"', "a <text:s/><text:span>b</text:span></text:p><text:p>c")
    data = encode_ods(
        (1, [context, "Rate?", ('office:value="0.12"', "12%")]),
        (1, ["", "When?", ('office:date-value="2027-03-05"', "03/05/27")]),
        (3, []),
        (1, ["", "Change?", ('office:value="-5"', "(5)")]),
        (1, ["", "Why?"]),
    )
    preview = preview_questions(data, "book.ods")
    assert [(question.context, *question.answers) for question in preview.questions] == [
        ("a  b\nc", "12%"),
        ("a  b\nc", "2027-03-05"),
        ("", "-5"),
    ]
    assert [problem.row for problem in preview.problems] == [8]


def test_ods_cell_limit_is_checked_before_expanding_repeats():
    with pytest.raises(UserError, match="limit of 5,000,000 cells"):
        read_answers(encode_ods((10**9, ["", "Who?", "Mara"])))


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        ("12.5", "13", "12.5"),
        ("1250", "1.250", "1250"),
        ("1250", "1,250", "1250"),
        ("2.1", "2,10", "2.10"),
        ("7", "007", "007"),
        ("0.0725", "7.3%", "7.25%"),
        ("12", "12 days", "12 days"),
        ("3.33333333333333", "3.33", "3.33"),
        ("5", "###", "5"),
    ],
)
def test_ods_number_preserves_its_value(value, text, expected):
    assert read_answers(encode_ods((1, ["", "What?", (f'office:value="{value}"', text)]))) == [expected]


def test_filtered_xlsx_rows_are_rejected():
    workbook = build_workbook(["", "Who?", "Mara"], ["", "Why?", "wear"], ["", "When?", "now"])
    workbook.active.auto_filter.ref = "A1:C4"
    assert len(read_answers(encode_workbook(workbook))) == 3
    workbook.active.row_dimensions[3].hidden = True
    with pytest.raises(UserError, match="1 of 3 rows are hidden or filtered, the first at row 3"):
        read_answers(encode_workbook(workbook))


def test_hidden_xls_and_ods_rows_are_rejected():
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Questions")
    for row, values in enumerate([HEADER, ["", "Who?", "Mara"]]):
        for column, value in enumerate(values):
            sheet.write(row, column, value)
    sheet.row(1).hidden = True
    for data in (
        encode_workbook(workbook),
        encode_ods((1, ["", "Who?", "Mara"]), row_attributes='table:visibility="filter"'),
    ):
        with pytest.raises(UserError, match="1 of 1 rows are hidden"):
            read_answers(data)


@pytest.mark.parametrize(("calculates_on_load", "problem_count"), [(True, 1), (False, 0)])
def test_cached_zero_is_valid_only_in_calculated_workbook(calculates_on_load, problem_count):
    workbook = build_workbook(["", "How many?", "=1-1"], ["", "How few?", 0])
    workbook.calculation.fullCalcOnLoad = calculates_on_load
    source, stream = zipfile.ZipFile(io.BytesIO(encode_workbook(workbook))), io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>0</v>", source.read(name)))
    preview = preview_questions(stream.getvalue(), "book.xlsx")
    assert [question.answers for question in preview.questions] == [("0",)] * (2 - problem_count)
    assert ["never calculated" in problem.cause for problem in preview.problems] == [True] * problem_count


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.decimals(-(10**6), 10**6, places=3),
    st.sampled_from(["General", "0", "0.0", "#,##0", "#,##0.00_);(#,##0.00)", "0.00E+00"]),
    st.sampled_from(["How many?", "Kho có bao nhiêu thùng hàng?"]),
)
def test_number_format_never_changes_the_value(value, code, question):
    workbook = build_workbook(["", question, float(value)])
    workbook.active["C2"].number_format = code
    assert list(map(Decimal, read_answers(encode_workbook(workbook)))) == [value]
