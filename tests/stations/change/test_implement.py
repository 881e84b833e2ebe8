from tests.support.bench import IMPLEMENT_ONLY
from tests.support.repos import FIX
from tests.support.wire import call, finish

READ = call("read_file", path="calc.py")


def test_retry_gives_a_fresh_budget(bench, wire, repo):
    bench.configure(limits={"max_total_tokens": 200})
    wire.play(READ, READ, FIX, finish())
    assert [bench.run(repo, IMPLEMENT_ONLY).pause, bench.resume().pause] == ["budget", "budget"]
    assert bench.command("retry").status == "completed"
