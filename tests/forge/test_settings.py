import shutil

from tests.support.wire import error, finish


def test_a_file_that_came_with_a_repository_counts_only_once_confirmed(forge, wire, repo):
    shutil.copy(forge.settings_file, repo / "forge.settings.toml")
    options = {"cwd": repo, "FORGE_SETTINGS": None}
    assert "has not been confirmed" in forge("run", "Fix", expect=2, **options).stderr
    forge("init", "--trust", **options)
    wire.otherwise = finish()
    assert {finding["part"]: finding["ok"] for finding in forge.json("doctor", **options)} == dict.fromkeys(
        ["settings", "git", "store", "sandbox", "temporal", "model"], True
    )
    with (repo / "forge.settings.toml").open("a") as file:
        file.write('[sandbox]\nkind = "none"\n')
    assert "has not been confirmed" in forge("run", "Fix", expect=2, **options).stderr


def test_one_exported_key_is_all_the_set_up(forge, repo):
    options = {"cwd": repo, "FORGE_SETTINGS": None, "ANTHROPIC_API_KEY": "sk-never-sent-anywhere"}
    assert "claude-" in forge("check", **options).stdout
    forge("init", **options)
    result = forge("check", **options)
    assert (str(repo) in result.stdout, result.stderr) == (True, "")
    assert "sk-never" not in (repo / "forge.settings.toml").read_text()
    assert "already exists" in forge("init", expect=2, **options).stderr


def test_doctor_says_what_to_fix(forge, wire):
    wire.play(error(401))
    assert "FAILED model" in forge("doctor", expect=2).stdout
