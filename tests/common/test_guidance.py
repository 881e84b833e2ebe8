import pytest

from common.guidance import MAX_FILES, TextFile, folders_above, nested_guides, quote_guides, read_guides

COPILOT = ".github/copilot-instructions.md"


class Files(dict):
    def read_text(self, path, max_chars):
        return self.get(path)

    def resolve(self, path):
        return path


def found(files, folder="."):
    return [guide.path for guide in read_guides(folder, Files(files), 1000)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"AGENTS.md": "a rule", "CLAUDE.md": "a rule", COPILOT: "a rule"}, ["AGENTS.md"]),
        ({"CLAUDE.md": "a rule", COPILOT: "a rule"}, ["CLAUDE.md"]),
        ({".claude/CLAUDE.md": "a rule"}, [".claude/CLAUDE.md"]),
        ({"AGENTS.md": " \n", COPILOT: "a rule"}, [COPILOT]),
        ({"AGENTS.md": "docs/rules.md", "docs/rules.md": "a rule"}, ["AGENTS.md", "docs/rules.md"]),
        ({"README.md": "no rule"}, []),
    ],
)
def test_the_first_name_that_holds_text_is_the_guide(files, expected):
    assert found(files) == expected


@pytest.mark.parametrize(
    ("text", "is_imported"),
    [
        ("@docs/my.md\n", True),
        ("See @docs/my.md.", True),
        ("Style (@./docs/my.md) and more", True),
        ("- **@/docs/my.md** first", True),
        ("Read\r\n@docs/my.md\r\n", True),
        ("Read @docs/my\\ notes.md now", True),
        ("Write `@docs/my.md` to import", False),
        ("Like so:\n```\n@docs/my.md\n```\n", False),
        ("Mail me@docs/my.md or ask @octocat", False),
    ],
)
def test_what_counts_as_an_import(text, is_imported):
    files = {"CLAUDE.md": text, "docs/my.md": "a rule", "docs/my notes.md": "a rule"}
    assert len(found(files)) == 1 + is_imported


def test_imports_are_relative_to_their_file_and_a_cycle_ends():
    files = {"web/CLAUDE.md": "See @../docs/a.md", "docs/a.md": "See @b.md", "docs/b.md": "See @web/CLAUDE.md @a.md"}
    assert found(files, "web") == ["web/CLAUDE.md", "docs/a.md", "docs/b.md"]


def test_a_chain_of_imports_is_bounded():
    chain = {f"{number}.md": f"See @{number + 1}.md" for number in range(100)}
    assert len(found({"AGENTS.md": "See @0.md", **chain})) == MAX_FILES


def test_guidance_that_does_not_fit_says_where_to_read_on():
    cut, left_out = quote_guides([TextFile("a.md", "one\ntwo\nthree\n"), TextFile("b.md", "four five\n")], 10, 12)
    assert "one\ntwo\n```" in cut and cut.endswith("from line 3.)")
    assert left_out == "`b.md` is guidance too, and does not fit here. Read it."


def test_each_folder_below_the_root_has_one_guide():
    paths = ["AGENTS.md", ".claude/CLAUDE.md", "a/b/CLAUDE.md", "c/CLAUDE.md", "c/AGENTS.md", "d/NOT_AGENTS.md"]
    assert nested_guides(paths) == ["c/AGENTS.md", "a/b/CLAUDE.md"]
    assert folders_above("a/b/c.py") == ["a", "a/b"]
