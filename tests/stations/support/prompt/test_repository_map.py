from stations.support.prompt.repository_map import MAX_MAP_CHARS, map_repository


def test_a_small_repository_is_listed_in_full():
    assert map_repository(["a.py", "lib/b.py", "lib/deep/c.py"], 400) == "a.py\nlib/b.py\nlib/deep/c.py"


def test_a_large_folder_stays_closed_and_does_not_close_the_others():
    samples = [f"samples/{number}.json" for number in range(5000)]
    tree = map_repository([*samples, "src/main/java/shop/Cart.java"], 400)
    assert tree == "samples/ (5,000 files)\nsrc/main/java/shop/Cart.java"


def test_hidden_folders_and_those_of_data_stay_closed_even_if_they_would_fit():
    tree = map_repository(
        [".github/workflows/ci.yml", "app/locale/de/a.po", "app/locale/fr/a.po", "app/locale.py"], 400
    )
    assert tree == ".github/ (1 file)\napp/locale.py\napp/locale/ (2 files)"


def test_a_crowded_root_shows_its_folders_first():
    tree = map_repository([*(f"file{number}.txt" for number in range(5000)), "src/a.py"], 400)
    lines = tree.splitlines()
    assert (lines[0], lines[-1]) == ("src/ (1 file)", f"({5002 - len(lines):,} more entries)")
    assert len(tree) < MAX_MAP_CHARS + 30


def test_the_limit_on_lines_holds_and_a_name_cannot_add_a_line():
    assert map_repository(["a/1", "a/2", "b\nc"], 2) == "a/ (2 files)\nb c"
    assert map_repository(["a/1", "b"], 0) == "(2 more entries)"
