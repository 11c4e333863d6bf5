import pytest

from budmem.text.globs import matches


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("lib/**/*.{ts,tsx}", "lib/a/b.tsx", True),
        ("lib/**/*.{ts,tsx}", "lib/b.ts", True),
        ("lib/**/*.{ts,tsx}", "lib/b.js", False),
        ("**/*.yml", ".github/.ci.yml", True),
        ("packages/**", "packages", True),
        ("packages/*", "packages/a/b", False),
        ("src/[!a]?.py", "src/b1.py", True),
        ("src/*.PY", "src/a.py", False),
        ("src/[a.py", "src/[a.py", True),
        ("src/[z-a].py", "src/b.py", False),
    ],
)
def test_a_glob_matches_a_whole_path(glob, path, expected):
    assert matches(glob, path) is expected


@pytest.mark.parametrize(
    "glob", ["*a" * 40 + "*b*", "{a,b}" * 40 + "*", "{1..999999999}*", "**/a*/" * 40 + "b*"]
)
def test_a_glob_that_would_never_finish_matches_nothing(glob):
    assert not matches(glob, "a" * 200) and not matches(glob, "/".join(["aaa"] * 100))
