from types import SimpleNamespace

import pytest

from stations.support.prompt.citations import MAX_EXCERPTS_CHARS, Citation, find_citations, quote_citations

PATHS = ["src/shop/cart.py", "src/shop/util.py", "tests/util.py"]


def files(text):
    return SimpleNamespace(read_text=lambda path, max_chars: text)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("It is in `src/shop/cart.py:12`.", (12, 12)),
        ("./src/shop/cart.py:12-20", (12, 20)),
        ("[it](src/shop/cart.py#L12-L20)", (12, 20)),
        ("`cart.py`, lines 12 to 20", (12, 20)),
        ("Line 12 of shop/cart.py.", (12, 12)),
        ('File "/workspace/src/shop/cart.py", line 12, in total', (12, 12)),
        ("cart.py:12-5", (12, 12)),
        ("cart.py:1-9999", (1, 80)),
    ],
)
def test_the_usual_ways_to_cite_a_line(text, lines):
    assert find_citations([text], PATHS) == [Citation("src/shop/cart.py", *lines)]


@pytest.mark.parametrize("text", ["util.py:3", "cart.py", "other/cart.py:3", "../../etc/passwd:1", "localhost:8080"])
def test_what_names_no_single_file_and_line_is_not_a_citation(text):
    assert find_citations([text], PATHS) == []


def test_overlapping_citations_share_their_lines_and_one_past_the_end_is_dropped():
    text = "".join(f"line {number}\n" for number in range(1, 31))
    citations = [Citation("a", 30, 40), Citation("a", 1, 1), Citation("a", 2, 2), Citation("b", 31, 31)]
    (excerpt,) = quote_citations(citations, files(text))
    numbers = [line.split("\t")[0] for line in excerpt.text.splitlines()]
    assert numbers == ["1", "2", "3", "4", "5", "...", "27", "28", "29", "30"]
    assert excerpt.text.endswith("30\tline 30")


@pytest.mark.parametrize("text", [None, "x" * MAX_EXCERPTS_CHARS])
def test_a_binary_file_or_a_huge_line_is_not_quoted(text):
    assert quote_citations([Citation("a", 1, 1)], files(text)) == []
