"""`qwen-sidecar upgrade`."""

import re
import tomllib

import pytest
from click.testing import CliRunner

from proxy.cli import main
from shims.contracts import older

FORMAT_1 = """# Of the search tool.
format = 1 # the first

# Spans came in March.
[versions."v2.2"] # the canary's
changes = [
  # a field of the envelope
  { rename = "trace", to = "span" }, # was a # in 名字
  { add = "result.unit", default = "# ms" },
]

# And then levels.
[[versions."v2.3".changes]]
map = "result.level" # by number
values = [[1.10, "low"]]
# The end.
"""
FORMAT_2 = """format = 2
[[version]]
name = "1"

# The release of March.
[[version]]
name = "2"
changes = [{ rename = "result.a", to = "result.b" }]

# This one is as it was.
[[version.route]]
match = "GET /same/{a}*" # braces were plain text

# And this one differs.
[[version.route]]
match = "/other/*"
changes = [{ add = "result.note", default = '''
# no comment

''' }]
"""
ENVELOPE = '{"schema_version": "v2.3", "state": "completed", "result": {"level": "low", "unit": "s"}, "span": 1}'


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)


@pytest.fixture
def upgraded(tmp_path):
    def upgrade(text, encoding="utf-8"):
        (tmp_path / "old.toml").write_bytes(text.encode(encoding))
        ran = run("upgrade", tmp_path / "old.toml")
        (tmp_path / "new.toml").write_bytes(ran.stdout_bytes)
        return ran

    return upgrade


@pytest.mark.parametrize(
    ("text", "payload", "options", "expected"),
    [
        (FORMAT_1, ENVELOPE, ["--to-version", "v2.1"], '"trace":1'),
        (FORMAT_2, '{"a": 1}', ["--bare", "--to-version", "2"], '{"b":1}'),
        (FORMAT_2, '{"a": 1}', ["--bare", "--to-version", "2", "--route", "GET /same/%7Ba%7D*"], '{"a": 1}'),
        (FORMAT_2, '{"a": 1}', ["--bare", "--to-version", "2", "--route", "GET /same/7"], '{"b":1}'),
        (FORMAT_2, '{"a": 1}', ["--bare", "--to-version", "2", "--route", "GET /other/7"], r'"# no comment\n\n"'),
    ],
    ids=range(5),
)
def test_an_upgraded_file_converts_as_the_old_one_did(upgraded, tmp_path, text, payload, options, expected):
    assert upgraded(text).exit_code == 0
    old, new = (
        run("convert", "--contracts", tmp_path / name, *options, stdin=payload) for name in ("old.toml", "new.toml")
    )
    assert (new.exit_code, new.output, expected in new.stdout) == (0, old.output, True)


@pytest.mark.parametrize(
    "text",
    [
        FORMAT_1,
        FORMAT_2,
        'format = 1\nversions."v2.2".changes = [{ remove = "a" }] # dotted',
        'format = 1\n[versions]\n"v2.2" = { changes = [{ remove = "a" }] } # inline',
        'format = 1\n[versions."v2.2".protobuf] # first\nmessage = "M"\n[[versions."v2.2".changes]]\nremove = "a"',
        'format = 2\nversion = [{ name = "1" }, { name = "2", route = [{ match = "/a*" }] }] # inline',
        "# nothing yet\nformat = 1",
    ],
    ids=range(7),
)
def test_it_prints_what_is_loaded_with_every_comment_and_only_once(upgraded, text):
    printed = upgraded(text).stdout
    assert tomllib.loads(printed, parse_float=str) == older.upgraded(tomllib.loads(text, parse_float=str))[0]
    assert sorted(re.findall("#.*", printed)) == sorted(re.findall("#.*", text))
    assert upgraded(printed).stdout == printed


def test_a_comment_stays_above_its_table(upgraded):
    assert '# Spans came in March.\n[[version]] # the canary\'s\nname = "v2.2"' in upgraded(FORMAT_1).stdout
    assert "inherit = false\n\n# And this one differs.\n[[version.route]]" in upgraded(FORMAT_2).stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_as_a_clean_one(upgraded, encoding):
    assert upgraded(FORMAT_1.replace("\n", "\r\n"), encoding).stdout_bytes == upgraded(FORMAT_1).stdout_bytes


def test_it_warns_of_a_request_change_that_a_route_hides(upgraded):
    ran = upgraded(FORMAT_2.replace("result.a", "query.a").replace("result.b", "query.b"))
    assert (ran.exit_code, "hides the version's change of query.a" in ran.stderr) == (0, True)


@pytest.mark.parametrize(
    ("text", "said"),
    [("format = 9", "format is not one"), ("format = 2\nname = ", "line 2"), ("a = 1\n[a]\n", "already exists")],
)
def test_a_file_that_cannot_be_read_is_named(upgraded, text, said):
    ran = upgraded(text)
    assert (ran.exit_code, ran.stdout, "old.toml: " in ran.stderr, said in ran.stderr) == (2, "", True, True)
