import pytest

from adapters.dependency_files import compare

PROJECT = "[project]\nname = 'a'\ndependencies = [{}]\n"


@pytest.mark.parametrize(
    ("path", "before", "after", "added"),
    [
        ("requirements.txt", "a\r\n", "a\r\nb>=2  # why\r\n", "b>=2"),
        ("pyproject.toml", PROJECT.format("'a'"), PROJECT.format("'a', 'b>=2'"), "b>=2"),
        ("web/package.json", "{}", '{"devDependencies": {"b": "^2"}}', "b ^2"),
        ("setup.py", "setup(install_requires=['a'])", "setup(install_requires=['a', 'b[c]'])", "b[c]"),
        ("go.mod", "module m\n", "module m\n\nrequire (\n\texample.com/b v1.0.0\n)\n", "example.com/b v1.0.0"),
    ],
)
def test_a_new_dependency_is_named(path, before, after, added):
    assert compare({path: (before, after)}) == ((f"{added} ({path})",), True)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("requirements.txt", None, "b\n"),
        ("requirements.txt", "", "b\n--extra-index-url https://example.com\n"),
        ("requirements.txt", "", "b @ git+https://example.com/b\n"),
        ("requirements.txt", "", "./vendored\n"),
        ("package.json", "{}", '{"dependencies": {"b": "someone/b"}}'),
        ("package.json", "{}", '{"dependencies": {"b": "1"}, "scripts": {"postinstall": "sh x"}}'),
        ("package.json", "{}", "{"),
        ("setup.py", "setup(install_requires=[])", "import os\nsetup(install_requires=['b'])"),
        (".npmrc", "", "registry=https://example.com\n"),
    ],
)
def test_any_other_change_to_what_is_installed_is_more_than_a_new_dependency(path, before, after):
    assert not compare({path: (before, after)}).only_adds
