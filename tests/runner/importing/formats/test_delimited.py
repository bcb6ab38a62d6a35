import csv
import io
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.importing import list_problems, read_questions, read_text

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.questions import preview_questions

PAIRS = [("Who fixed it, and when?", "Zoë"), ("Which belt?", "007")]
CLEAN_CSV = 'question,answer\n"Who fixed it, and when?",Zoë\nWhich belt?,007\n'


def to_pairs(questions):
    return [(question.question, *question.answers) for question in questions]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        unicodedata.normalize("NFD", CLEAN_CSV),
        "Plant questions\nAuthor:,Mara\n,\n" + CLEAN_CSV + "\n \n,\n",
        CLEAN_CSV.replace("\n", ",\n"),
        CLEAN_CSV.replace("Which", "question,answer\n---,---\nWhich"),
        "sep=;\nquestion;answer\nWho fixed it, and when?;Zoë\nWhich belt?;007",
        'Expected Answer (required), QUESTION\nZoë, "Who fixed it, and when?"\n007, Which belt?',
        "问题\t答案\nWho fixed it, and when?\tZoë\nWhich belt?\t007",
        "Câu hỏi;Đáp án\nWho fixed it, and when?;Zoë\nWhich belt?;007",
        "cau hoi;dap an\nWho fixed it, and when?;Zoë\nWhich belt?;007",
        "Who fixed it, and when?\tZoë\nWhich belt?\t007",
        "Who fixed it, and when? | Zoë\nWhich belt? | 007",
        CLEAN_CSV.removeprefix("question,answer\n"),
        "| Question | Answer |\n|---|:-:|\n| Who fixed it, and when? | Zoë |\n| Which belt? | 007 |",
        "Q: Who fixed it, and when?\nA: Zoë\n\nQ: Which belt?\nA: 007\n",
        f"```csv\n{CLEAN_CSV}```\n",
        '{"q": "Who fixed it, and when?", "a": "Zoë"}\n{"q": "Which belt?", "a": "007"}',
        "# ours\n- question: Who fixed it, and when?\n  answer: Zoë\n- question: Which belt?\n  answer: 007",
    ],
)
def test_text_formats_import_identically(text):
    assert to_pairs(read_text(text, "pasted")) == PAIRS


@pytest.mark.parametrize(
    ("encoding", "answer"),
    [
        ("gbk", "三号产线周一停机两次，王磊更换了传动皮带。"),
        *[("cp1252", f"Zoë said that the other belt is {word}") for word in ("25°C", "€5", "Mara’s", "in São Paulo")],
        ("cp1258", "Ha\u0300 Nô\u0323i"),
        ("utf-16", "王磊"),
        *[("utf-8", answer) for answer in ("Zoë", "Suë Sâfü-Geçräfô", "ｅｘｔｒａ", "√∑ ≥ ±§¶", "\x1b[0m é")],
    ],
)
def test_short_file_encoding_is_detected(encoding, answer):
    (question,) = read_questions(f"question,answer\nWhat?,{answer}\n".encode(encoding), "q.csv")
    assert question.answers == (unicodedata.normalize("NFC", answer),)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0", "binary bytes"),
        ("q,a\nКакая столица России?,Москва".encode("cp1251"), "appears to be cp1251"),
        ("q,a\n대한민국의 수도는 어디입니까,서울".encode("euc_kr"), "appears to be cp949"),
        ("question,answer\nWhat?,王".encode("gbk"), "too little text"),
        (CLEAN_CSV.encode("utf-16")[:-1], "is not valid in its encoding|binary bytes"),
    ],
)
def test_uncertain_encoding_is_rejected_with_cause(data, cause):
    with pytest.raises(UserError, match=f"({cause}).*CSV in UTF-8"):
        preview_questions(data, "q.csv")


def test_utf_8_is_detected_after_long_ascii_prefix():
    assert read_text("q,a\n" + f"Who?,{'x' * 1000}\n" * 300 + "Who?,Zoë")[-1].answers == ("Zoë",)


@pytest.mark.parametrize(
    "answer", ["007", "None", "NA", "null", "2.10", "1e5", "Paris, France", "'-'", "[1, 2]", "a|b"]
)
def test_answer_is_preserved_verbatim(answer):
    assert read_text(f'question,answer\nWhat?,"{answer}"')[0].answers == (answer,)


@pytest.mark.parametrize(
    "text",
    [
        "question,answer,answer 2\nWho?,Mara,Lind",
        "question,answer 1,answer 2,answer 3\nWho?,Mara,Lind,",
        "question,answer,aliases\nWho?,Mara,Lind|Mara",
        "question,accepted answers\nWho?,Mara | Lind",
        'question;answer\nWho?;["Mara", "Lind"]',
        "question;answer\nWho?;['Mara', 'Lind']",
    ],
)
def test_multiple_accepted_answers_are_parsed(text):
    assert read_text(text)[0].answers == ("Mara", "Lind")


@pytest.mark.parametrize(
    "text",
    [
        "question,A,B,C,answer\nWhich?,pump,belt,,B",
        "question,Option 1,Option 2,correct\nWhich?,pump,belt,2",
        "question,Answer 1,Answer 2,Correct answer\nWhich?,pump,belt,B",
        "Câu hỏi,Đáp án A,Đáp án B,Đáp án đúng\nWhich?,pump,belt,B",
        "题目,选项A,选项B,答案\nWhich?,A. pump,B. belt,B",
        "question,choices,answer\nWhich?,pump | belt,B",
    ],
)
def test_choice_layouts_import_identically(text):
    (question,) = read_text(text)
    assert (question.choices, question.answers, question.type) == (("pump", "belt"), ("B",), "choice")


def test_every_invalid_row_reports_row_and_line_number():
    text = 'id,question,answer,type\n1,"Two\nlines?",a,\n\n2,,b,\n3,Why?,,\n1,Again?,c,\n4,How many?,lots,number\n'
    text += '5,What?,d,nmber\n6,One, two?,e,\n7,"Said "no" then?",f,\n8,Fine?,g,\n9,"Open?,h,\n'
    preview = preview_questions(text.encode(), "q.csv")
    causes = ["question is empty", "answer is empty", "also in row 2", "number", "answer type", "more cells"]
    assert [problem.row for problem in preview.problems] == [4, 5, 6, 7, 8, 9, 10, 12]
    assert all(
        cause in problem.cause for cause, problem in zip([*causes, "quote", "quote"], preview.problems, strict=True)
    )
    assert preview.problems[0].where == "Row 4 (line 5)"
    assert [question.id for question in preview.questions] == ["1", "8"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("question,answer\nHow many?,1,000", "Row 2: the row has more cells"),
        ("question,answer,answer\nWho?,a,b", "all map to answer"),
        ("Early?,yes\nquestion,answer\nWho?,a", "Row 1: this question is above the header"),
        ("question,answer\n", "no rows"),
        ("question;answer\nWho?;['a' 'b']", "malformed list"),
        ("question,A,B,C,answer\nWhich?,x,,z,C", "choice 2 is empty"),
        ("question,A,B,C,answer\nWhich?,x,y,z,2", "from 0 or from 1"),
        ("What we ask,What we want back\nWho?,a\nWhy?,b", "No column maps to question"),
        ("Question to be asked,Its answer\nName a metal,iron", "No column maps to question"),
        ("col1,col2\nWho?,a", "No column maps to question"),
    ],
)
def test_ambiguous_file_reports_cause(text, cause):
    assert cause in list_problems(text)[0]


def test_unknown_columns_can_be_mapped():
    text = "Frage;Antwort;Notiz\nWer?;Mara;x"
    preview = preview_questions(text.encode(), "q.csv")
    assert (preview.columns, preview.questions) == (["Frage", "Antwort", "Notiz"], [])
    assert to_pairs(read_text(text, mapping={"Frage": "question", "Antwort": "answer"})) == [("Wer?", "Mara")]


def test_correction_replaces_inferred_mapping():
    preview = preview_questions(b"question,answer,revised\nWho?,old,new", "q.csv", {"revised": "answer"})
    assert preview.mapping == {"question": "question", "answer": None, "revised": "answer"}
    assert to_pairs(preview.questions) == [("Who?", "new")]
    assert preview.notes == ['Ignored columns: "answer".']


@pytest.mark.parametrize("mapping", [{"Frage": "question"}, {"question": "riddle"}])
def test_mapping_with_unknown_column_or_field_is_rejected(mapping):
    with pytest.raises(UserError, match=r"Frage|riddle"):
        read_text(CLEAN_CSV, mapping=mapping)


def test_three_headerless_columns_import_every_row():
    mapping = {"Column 2": "question", "Column 3": "answer"}
    assert to_pairs(read_text("x,Who?,Mara\ny,Why?,wear", mapping=mapping)) == [("Who?", "Mara"), ("Why?", "wear")]


def test_ground_truth_takes_precedence_over_answer_column():
    assert to_pairs(read_text("question,answer,ground_truth\nWho?,a guess,Mara")) == [("Who?", "Mara")]


def test_type_column_with_custom_values_maps_to_category():
    assert [question.category for question in read_text("question,answer,type\nWho?,a,bridge\nWhy?,b,Bridge.")] == [
        "bridge",
        "bridge",
    ]


def test_generated_ids_do_not_collide_with_explicit_ids():
    assert len({question.id for question in read_text("id,question,answer\n,Who?,a\nq1,Why?,b")}) == 2


def test_tsv_cell_may_start_with_a_quote():
    assert to_pairs(read_text('q\ta\n"Hamlet" is by whom?\tShakespeare')) == [('"Hamlet" is by whom?', "Shakespeare")]


def test_choice_lines_in_labelled_text_remain_in_question():
    (question,) = read_text("Question: Which part?\nA: pump\nB: belt\nAnswer: B", "pasted")
    assert (question.question, question.answers) == ("Which part?\nA: pump\nB: belt", ("B",))


def test_indented_code_preserves_its_first_indent():
    assert read_text('context,question,answer\n"  x = 1\n  y = 2\n",What is y?,2')[0].context == "  x = 1\n  y = 2"


CELLS = st.text("ab é王,;\t|\"'\n=:", max_size=12).map(lambda infix: f"x{infix}y")


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_arbitrary_csv_round_trips(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("question", "answer"), *rows])
    assert to_pairs(read_text(text.getvalue())) == rows


@pytest.mark.parametrize(("name", "encoding"), [("王伟", "gbk"), ("김철수", "cp949"), ("Иван", "cp1251")])
def test_single_non_latin_name_in_legacy_encoding_is_rejected(name, encoding):
    text = f"id,question,answer\n1,Who signed the order for the new pumps?,{name}\n2,How many pumps were ordered?,4\n"
    with pytest.raises(UserError, match="too little text to identify its encoding"):
        preview_questions(text.encode(encoding), "q.csv")
