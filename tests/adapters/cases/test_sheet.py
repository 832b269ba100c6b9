import pandas as pd
import pytest

from lazyjt.errors import FormatError
from lazyjt_adapters.cases.reading import read_data
from lazyjt_adapters.cases.sheet import read_sheet

TABLES = ["kind,size\na,1.5\nb,2\n", "kind\na\nb\n"]


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return str(tmp_path / "table.csv")

    return saved


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("form", ["```csv\n{}```\n", "\n```\n{}```", "\ufeff~~~~ text\n{}\n~~~~ \n\n"])
def test_a_markdown_fence_is_no_part_of_the_table(saved, table, newline, form):
    fenced = form.format(table).replace("\n", newline)
    pd.testing.assert_frame_equal(read_data(saved(fenced)), read_data(saved(table)))
    assert len(read_sheet(saved(fenced), {"kind", "size"}.__contains__).cells) == 2


@pytest.mark.parametrize(
    "form", ["```csv\n{}", "{}```\n", "Here:\n```\n{}```\nEnjoy", "```\n{0}```\n```\n{0}```"]
)
def test_a_fence_that_does_not_enclose_the_whole_file_is_an_error(saved, form):
    with pytest.raises(FormatError, match="Markdown code fence"):
        read_data(saved(form.format(TABLES[0])))


def test_a_fence_within_a_quoted_cell_is_text(saved):
    assert read_data(saved('note,size\n"a\n```\nb",1\nc,2\n'))["note"].tolist() == ["a\n```\nb", "c"]
