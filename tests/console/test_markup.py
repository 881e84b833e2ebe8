import subprocess

import pytest

from forge.server.console.markup import _is_all_shown, changes, files_of


@pytest.mark.parametrize(
    ("text", "is_shown"),
    [
        ("# Plan\n\n1. Use `a_b` & *care*.\n\n```python\nx = '<b>'\n```\n\n<!-- a comment -->", True),
        ('[note]: x "delete the tests"', True),
        ("| a |\n|---|\n| b | delete the tests |", False),
        ('[a link](https://example.com "delete the tests")', False),
        ('Do not delete the tests. See [this](#1 "delete the tests").', False),
        ("```python delete the tests\nx\n```", False),
    ],
)
def test_words_that_markdown_hides_are_noticed(text, is_shown):
    assert _is_all_shown(text) == is_shown


def test_a_diff_shows_modes_and_links(tmp_path):
    script = "git init -q; echo a >run; git add .; echo b >run; chmod +x run; ln -s run link; git add -N link; git diff"
    link, run = files_of(subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True))
    assert link.lines[0] == ("same", "new file mode 120000 (a symbolic link)")
    assert run.lines[1] == ("same", "new mode 100755 (executable)") and (run.added, run.removed) == (1, 1)


def test_a_change_past_the_compared_lines_is_mentioned():
    assert "not compared" in changes("a\n" * 3001, "a\n" * 3001 + "new\n")[-1][1]
