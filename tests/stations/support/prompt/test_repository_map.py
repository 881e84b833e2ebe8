from tests.support.bench import IMPLEMENT_ONLY
from tests.support.repos import commit
from tests.support.wire import finish, last_text


def test_the_first_prompt_is_bounded_and_leads_with_what_is_relevant(bench, wire, repo, tmp_path):
    (tmp_path / "private").write_text("canary totals")
    (repo / "AGENTS.md").symlink_to(tmp_path / "private")
    noise = {f"lib/part{number % 5}/m{number}.py": "value = 1\n" * 50 for number in range(600)}
    commit(repo, {**noise, "shop/totals.py": "def rounding(): ...\n```\n", "shop/totals.png": b"\0totals"})
    bench.configure(workspace={"max_context_chars": 3000})
    wire.play(finish(), finish())
    bench.run(repo, IMPLEMENT_ONLY, goal="fix the rounding in totals")
    prompt = last_text(wire.requests[0])
    assert "lib/part0/ (120 files)" in prompt and "````\ndef rounding(): ...\n```\n````" in prompt
    assert len(prompt) < 3400 and "canary" not in prompt and "value = 1" not in prompt
