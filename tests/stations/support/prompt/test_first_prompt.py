from tests.support.bench import IMPLEMENT_ONLY
from tests.support.repos import FIX, commit
from tests.support.wire import call, finish, last_text

NOISE = {f"lib/part{number % 5}/m{number}.py": "value = 1\n" for number in range(300)}
SHOP = {"shop/sums.py": "def rounding(): ...\n```\n", "shop/CLAUDE.md": "NESTED RULE", "shop/totals.png": b"\0rounding"}
ANALYSED = """
rca = { uses = "write_artifact", role = "analyst", with = { kind = "rca", second_reading = "reviewer" }, next = "a" }
a = { uses = "implement", next = "again" }
again = { uses = "implement", next = "end" }
"""


def test_a_role_that_can_read_gets_guidance_and_a_map_and_no_other_file(bench, wire, repo, tmp_path):
    (tmp_path / "private").write_text("the canary")
    (repo / "AGENTS.md").symlink_to(tmp_path / "private")
    (repo / "CLAUDE.md").symlink_to("docs/rules.md")
    rules = f"ROOT RULE @style.md @{tmp_path}/private @../.git/HEAD"
    commit(repo, {**NOISE, **SHOP, "docs/rules.md": rules, "docs/style.md": "IMPORTED RULE"})
    wire.play(call("run_command", argv=["cp", "calc.py", "shop/copy.py"]), finish())
    bench.run(repo, IMPLEMENT_ONLY, goal="Fix the rounding in shop/sums.py")
    prompt = last_text(wire.requests[0])
    expected = ("ROOT RULE", "IMPORTED RULE", "lib/part4/ (60 files)", "`shop/CLAUDE.md`", "unittest")
    assert [text for text in expected if text not in prompt] == []
    assert [text for text in ("canary", "File `.git", "def rounding", "NESTED RULE") if text in prompt] == []
    assert "NESTED RULE" in bench.results()[0]  # the command named no folder, but changed a file in one


def test_a_role_that_cannot_read_gets_the_likely_files_and_their_guidance(bench, wire, repo):
    commit(repo, {**NOISE, **SHOP})
    bench.configure(agents={"implementer": {"tools": ["write_file", "edit_file"]}}, workspace={"max_context_chars": 60})
    wire.play(FIX, finish())
    bench.run(repo, IMPLEMENT_ONLY, goal="Fix calc.py, and the rounding")
    prompt = last_text(wire.requests[0])
    assert "return a - b" in prompt and "````\ndef rounding(): ...\n```\n````" in prompt and "NESTED RULE" in prompt
    assert "value = 1" not in prompt


def test_later_roles_get_what_earlier_ones_found_and_only_the_implementer_changes_the_tree(bench, wire, repo):
    remove = call("run_command", argv=["rm", "calc.py"])
    reads = [call("read_file", path=path) for path in ("./test_calc.py", "missing.py")]
    wire.play(*reads, remove, finish(artifact="It subtracts, at calc.py:2."), remove, finish())
    wire.play(FIX, finish(summary="Used plus."), finish(), finish())
    assert bench.run(repo, ANALYSED).status == "completed"
    assert bench.results().count("[exit status 0]") == 2

    analyst, reviewer, first, second = (last_text(each) for each in wire.requests if len(each["messages"]) == 2)
    assert "discarded" in analyst and "discarded" not in first and "earlier steps found" not in analyst
    for prompt in (reviewer, first):
        assert "They read: `test_calc.py`\n" in prompt and "2\t    return a - b" in prompt
    assert "+    return a + b" in second and "Used plus." in second and "that they cite" not in second


def test_the_analyst_runs_nothing_where_the_operator_allows_no_commands(bench, wire, repo):
    bench.configure(capabilities=["read", "write"])
    wire.play(finish("blocked"))
    bench.run(repo, ANALYSED)
    offered = {tool["function"]["name"] for tool in wire.requests[0]["tools"]}
    assert offered == {"read_file", "list_directory", "search", "finish"}
    assert "discarded" not in last_text(wire.requests[0])


def test_odd_guidance_and_citations_are_read_or_passed_over(bench, wire, repo):
    (repo / "loop").symlink_to("loop")
    odd_imports = f"@loop @calc.py/x @shop @shop/totals.png @{'long' * 70} @~/.bashrc @/ @.. @{{{{goal}}}}"
    files = {
        "AGENTS.md/is a folder.txt": "",
        "CLAUDE.md": f"\ufeffROOT RULE\r\n{odd_imports}\r\n@规则.md\r\n".encode(),
        "规则.md": "不要用浮点数" * 100,  # one word, as a link's target is, and too long for a file's name
        "windows.py": b"\xef\xbb\xbffirst = 1\r\nsecond = 2\r\n",
        "empty.py": "",
    }
    commit(repo, {**SHOP, **files})
    cited = "windows.py:2 windows.py:0 calc.py:9999999 empty.py:1 loop:1 shop/totals.png:1 ../calc.py:1 .git/HEAD:1"
    wire.play(call("read_file", path="a\0b"), finish(artifact=cited), finish("blocked"))
    bench.run(repo, ANALYSED)
    prompt = last_text(wire.requests[-1])
    assert "```\nROOT RULE\n@loop" in prompt and "{{goal}}" in prompt and "不要用浮点数" in prompt
    assert "```\n1\tfirst = 1\n2\tsecond = 2\n```" in prompt and prompt.count("that they cite") == 1
