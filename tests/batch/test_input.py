"""Files as they come: what is searched, what comes back, and what is refused."""

import pytest

from searchpool.cli.batch.journal import Worklist
from searchpool.cli.batch.lines import read_lines
from searchpool.cli.batch.source import MAX_LINE_CHARS
from searchpool.errors import InvalidRequestError


@pytest.fixture
def read(tmp_path):
    def read(saved, column=None, name="in.txt", encoding=None):
        path = tmp_path / name
        path.write_bytes(saved.encode() if isinstance(saved, str) else saved)
        return list(read_lines(path, {}, column, encoding))

    return read


def queries(lines):
    return [line.problem or line.request["query"] for line in lines]


@pytest.mark.parametrize("name", ["in.txt", "in.csv", "in.jsonl"])
@pytest.mark.parametrize(
    "saved",
    [
        "query,answer\ntide,a\nmoon,b",
        "answer;QUESTION\r\na;tide\r\n;\r\nb;moon\r\n",
        "\ufeff问题\tanswer\ntide\ta\nmoon\tb\n",
        "Problem | answer\ntide | a\nmoon | b\n",
        'sep=:\n"query":"answer"\n"tide":"a"\n"moon":"b"\n',
        'query, answer\n"tide", "a"\nmoon, b\n',
        "My queries,\n\nquery,answer\ntide,a\nmoon,b\n",
        '{"question": "tide", "answer": "a"}\n{"Query": "moon", "answer": "b"}',
        '[\n {"query": "tide", "answer": "a"},\n {"query": "moon", "answer": "b"}\n]',
    ],
)
def test_an_obvious_column_needs_no_flag_whatever_the_name(read, saved, name):
    assert [(line.request, line.input) for line in read(saved, name=name)] == [
        ({"query": "tide"}, {"answer": "a"}),
        ({"query": "moon"}, {"answer": "b"}),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        "Paris, France hotels\nRome, Italy hotels",
        "1,000 dollars in yen\n2,500 euros in yen",
        "problem, solution essay\ntide tables\nmoon",
        "question, answer",
        "list,tuple\ntide tables",
        "青岛,潮汐",
        "青岛，潮汐\n上海，天气",
        '"exact words" moon\n"tide tables"',
        "cats | dogs\ntea; coffee",
        "[draft] tide\none\ttab\nmoon",
        "2024, a year in review\ntide, high",
    ],
)
def test_ordinary_queries_stay_whole(read, saved):
    assert queries(read(saved)) == saved.splitlines()


@pytest.mark.parametrize(
    ("saved", "column"),
    [
        ("1\ttide\n2\tmoon", "2"),
        ("tide\ta\nmoon\tb", "1"),
        ("tide,a\nmoon,b", "1"),
        ("q1, tide\nq2, moon", "2"),
        ("id;prompt\n1;tide\n2;moon", "Prompt"),
        ("id|prompt\na|tide\nb|moon", "2"),
        ("no,ask\n1,tide\n2,moon", "2"),
        ("query,question\na,tide\nb,moon", "question"),
        ('{"prompt": "tide"}\n{"prompt": "moon"}', "prompt"),
        ('[{"n": 1, "q": "tide"}, {"q": "moon", "n": 2}]', "2"),
        ('{"query": "a", "question": "tide"}\n{"query": "b", "question": "moon"}', "question"),
    ],
)
def test_what_is_unclear_is_refused_until_a_column_is_named(read, saved, column):
    with pytest.raises(InvalidRequestError, match=r"columns are: 1 '.*--column NAME_OR_NUMBER"):
        read(saved)
    assert queries(read(saved, column)) == ["tide", "moon"]


@pytest.mark.parametrize("saved", ["query,answer\na,b", '{"query": "a"}', "tide\nmoon", '["a"]'])
@pytest.mark.parametrize("column", ["0", "3", "promt"])
def test_a_column_that_is_not_there_is_refused(read, saved, column):
    with pytest.raises(InvalidRequestError, match=f"--column {column} does not name"):
        read(saved, column)


@pytest.mark.parametrize("saved", ["北京,天气\n上海,天气", "problem\ntide", "a\tb"])
def test_column_line_reads_plain_text(read, saved):
    assert queries(read(saved, "line")) == saved.splitlines()


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ('query,n\n"tide,\r\n""high""",1\nmoon,2', [(2, 'tide,\n"high"'), (4, "moon")]),
        ('query\tn\n"tide" high\t1\n"moon\t2', [(2, '"tide" high'), (3, '"moon')]),
        ('query\n"Paris, France"\nRome, Italy', [(2, "Paris, France"), (3, "Rome, Italy")]),
        ('["tide", "moon"]', [(1, "tide"), (2, "moon")]),
        ('{\n "query": "tide"\n}', [(1, "tide")]),
    ],
)
def test_quotes_and_line_numbers(read, saved, expected):
    assert [(line.number, line.request["query"]) for line in read(saved)] == expected


def test_a_row_with_too_many_columns_or_no_query_is_not_searched(read):
    wide, empty, good = queries(read("query,n\nParis, France,1\n,2\nmoon,3"))
    assert ("has 3 columns" in wide, empty.startswith("query: "), good) == (True, True, "moon")


def test_only_an_object_of_searchpools_own_fields_sets_filters(read):
    saved = (
        '{"query": "a", "topic": "news", "answer": null}\n'
        '{"query": "a", "topic": "news", "score": NaN, "id": 1.5}\n'
        '{"question": "a", "language": "zh"}\n'
        '{"query": "a", "topic": "history"}'
    )
    lines = read(saved)
    assert [(line.request, line.input) for line in lines[:3]] == [
        ({"query": "a", "topic": "news"}, {"answer": None}),
        ({"query": "a"}, {"topic": "news", "score": None, "id": 1.5}),
        ({"query": "a"}, {"language": "zh"}),
    ]
    assert "--column query" in lines[3].problem
    assert [line.request for line in read(saved, "query")] == [{"query": "a"}] * 2 + [
        {},
        {"query": "a"},
    ]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "gbk", "gb18030"])
@pytest.mark.parametrize("ascii_lines", [0, 150])
def test_utf_16_and_gbk_are_read(read, encoding, ascii_lines):
    assert "学习".encode("gbk").decode() == "ѧϰ"
    texts = ["tide tables " * 700 + "x"] * ascii_lines + ["学习", "上海上市", "青岛 潮汐"]
    mark = "\ufeff" if "utf" in encoding else ""
    assert queries(read((mark + "\r\n".join(texts)).encode(encoding))) == texts


@pytest.mark.parametrize(
    ("encoding", "saved"),
    [
        ("gbk", "青岛 潮汐"),
        ("gbk", "tide tables\n青岛潮汐表\nmoon"),
        ("gbk", "iPhone 15 安装\nPython 酒店\nTesla 报错\n潮汐"),
        ("big5", "台北天氣\n高雄美食推薦"),
        ("shift_jis", "東京の天気\n大阪 ラーメン おすすめ"),
        ("euc_kr", "서울 날씨\n부산 맛집 추천"),
        ("cp1251", "погода в Москве\nкурс доллара"),
        ("cp1252", "tide tables\n" * 50 + "Pokémon cards"),
        ("cp1252", "café près de moi\nmétéo à Paris\ncrème brûlée recette"),
    ],
)
def test_a_file_in_a_national_encoding_gives_the_right_text(read, encoding, saved):
    assert queries(read(saved.encode(encoding))) == saved.splitlines()


@pytest.mark.parametrize(("encoding", "saved"), [("gbk", "iPhone 15 价格"), ("euc_kr", "날씨")])
def test_a_doubtful_encoding_must_be_named(read, encoding, saved):
    with pytest.raises(InvalidRequestError, match=f"reads '{saved}'.* --encoding"):
        read(saved.encode(encoding))
    assert queries(read(saved.encode(encoding), encoding=encoding.upper())) == [saved]


@pytest.mark.parametrize("name", ["gkb", "hex", "undefined"])
def test_an_unknown_encoding_is_refused(read, name):
    with pytest.raises(InvalidRequestError, match="No such encoding"):
        read("tides", encoding=name)


def test_a_damaged_line_in_utf_8_fails_alone(read):
    *good, bad = queries(read("潮汐\n青岛\n".encode() + b"caf\xe9"))
    assert (good, "another encoding" in bad) == (["潮汐", "青岛"], True)


@pytest.mark.parametrize(
    "heading",
    ["Search term", "search_query", "Keywords", "Top queries", "搜索词", "關鍵字", "검색어"],
)
def test_the_header_of_one_column_is_not_searched(read, heading, capsys):
    saved = f"{heading}\r\ntide tables\r\nmoon\r\n"
    assert queries(read(saved, name="in.csv")) == ["tide tables", "moon"]
    assert heading in ("Search term", "搜索词") or "--column line" in capsys.readouterr().err
    assert queries(read(saved, "line", name="in.csv")) == [heading, "tide tables", "moon"]


@pytest.mark.parametrize(
    "saved",
    [
        '{"query": "a", "include_domains": ["a.com", "b.com"], "start_date": "2026-06-01", '
        '"topic": "sport", "note": "n"}',
        '{"question": "a", "include_domains": "a.com b.com", "start_date": "2026-06-01", '
        '"topic": "sport", "note": "n"}',
        'query,Include domains,start_date,end_date,topic,note\na,"a.com, b.com",2026/6/1,,sport,n',
    ],
)
def test_domains_and_dates_apply_in_a_row_with_other_fields(read, saved):
    [line] = read(saved)
    filters = {"include_domains": ["a.com", "b.com"], "start_date": "2026-06-01"}
    assert line.request == {"query": "a", **filters}
    assert line.input.items() >= {"topic": "sport", "note": "n"}.items()


def test_a_misspelt_filter_beside_other_fields_is_reported(read):
    [line] = read('{"query": "a", "include_domain": "a.com", "note": "n"}')
    assert "Did you mean include_domains?" in line.problem


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"PK\3\4\x14\0\6\0", "not text"),
        ("tide\nmoon".encode("utf-16-le"), "byte order mark"),
        ('query,n\na,1\n"open,2\nb,3', "Line 3 is not a valid row"),
        ('[\n{"query": "a"},\n]', "not JSON .* line [23]"),
        ('```json\n[{"query": "a", "answer": "b"}]\n```', "not JSON .* line 1"),
        ('{"data": [{"query": "a"}]}', "nested list"),
        pytest.param("[\n" + '"a",' * 30 + '"a"]', "at most 100 characters", id="document"),
        pytest.param("query,n\na," + "x" * MAX_LINE_CHARS, "at most 1,000,000", id="row"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, saved, cause, monkeypatch):
    monkeypatch.setattr("searchpool.cli.batch.lines.MAX_DOCUMENT_CHARS", 100)
    with pytest.raises(InvalidRequestError, match=cause):
        read(saved)


def test_the_worklist_gives_each_pending_request_once(read):
    with Worklist() as worklist:
        for line in read('a\nb\n{"query": "cut\n{"query": " a", "id": 4}'):
            worklist.add(line)
        assert worklist.pending == 4
        assert [(line.number, line.request) for line in worklist.lines()] == [
            (1, {"query": "a"}),
            (2, {"query": "b"}),
            (3, {}),
        ]
