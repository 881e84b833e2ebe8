from stations.support.prompt.diffs import shorten_diff


def part(name, lines):
    return f"diff --git a/{name} b/{name}\n" + "+a line\n" * lines


def test_large_files_do_not_hide_a_small_edit_between_them():
    shortened = shorten_diff(part("a.lock", 9000) + part("m.py", 20) + part("z.lock", 9000), 2000)
    assert part("m.py", 20) + "diff --git a/z.lock" in shortened
    assert len(shortened) < 2100 and shortened.count("left out") == 2


def test_very_many_files_stay_within_the_limit():
    assert len(shorten_diff("".join(part(number, 5) for number in range(2000)), 2000)) < 2100
