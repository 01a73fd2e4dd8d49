"""Reading a routes file, and the choice among its targets."""

from collections import Counter

import pytest
from msgspec import Raw

from wayline import Invalid
from wayline.core.registry import AgentSpec
from wayline.core.routes import Route, Target, choose
from wayline.core.routes_file import read_routes

AGENTS = {
    "writer": AgentSpec("writer", 1, Raw(b"{}"), 5, capabilities=("write",)),
    "writer_v2": AgentSpec("writer_v2", 2, Raw(b"{}"), 5, pure=True),
    "no": AgentSpec("no", 1, Raw(b"{}"), 5),
}
FILE = """\
routes:
  writer:
    to: {writer: 90, no: 10}
    shadow: writer_v2
    sample: 25%
  write:
    to: writer_v2
"""


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        "\ufeff" + FILE.replace("\n", "\r\n\r\n"),
        "---\n# a comment\n" + FILE.replace("routes", "Routes").replace("to:", "TO:").replace("25%", "0.25"),
        FILE.replace("90", "'90%'").replace("10", "10 %").replace("to: writer_v2", "to: [writer_v2]"),
    ],
)
def test_a_file_means_the_same_however_it_is_saved(text):
    assert read_routes(text, AGENTS) == [
        Route("writer", {"writer": 90, "no": 10}, shadow="writer_v2", sample=0.25),
        Route("write", {"writer_v2": 1}),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (FILE, "# nothing\n", "line 1: The file is empty"),
        (FILE, "routes:\n", "line 1: There is nothing under"),
        (FILE, "[" * 5000, "line 1: This is not YAML"),
        ("routes:", "rutes:", "line 1: 'rutes' is not a section"),
        ("  writer:", "  writter:", "line 2: 'writter' is neither .* Did you mean 'writer'"),
        ("  write:", "  writer:", "line 6: 'writer' is also on line 2"),
        ("no: 10", "Writer_V2: 10", "line 3: There is no agent 'Writer_V2'. Did you mean 'writer_v2'"),
        ("10", "-10", "line 3: '-10' is not a weight"),
        ("10", ".nan", "line 3: '.nan' is not a weight"),
        ("10", "10%", "line 3: Some weights are percentages"),
        ("90, no: 10", "0", "line 3: No target has a weight above 0"),
        ("    shadow", "\tshadow", "line 4: This is not YAML"),
        ("shadow: ", "shadow:\xa0", "line 4: This is not YAML: it has a no-break space"),
        ("shadow:", "shaddow:", "line 4: 'shaddow' is not part of a route"),
        ("shadow: writer_v2", "shadow: writer", "line 4: writer would get both the real work"),
        ("    to: writer_v2", "    shadow: no", "line 7: no cannot be a shadow, as it may have outside effects"),
        ("25%", "25", "line 5: '25' is not a share"),
        ("25%", "\0", "line 5: This is not YAML"),
        ("to: writer_v2", "to:", "line 7: An agent's name is needed"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(old, new, message):
    with pytest.raises(Invalid, match=message):
        read_routes(FILE.replace(old, new), AGENTS)


def picks(*targets, version=1):
    return [choose("writer", targets, str(task), version).agent for task in range(10_000)]


def test_the_split_follows_the_weights_and_a_task_stays_with_a_candidate_that_grows():
    tenth, half = picks(Target("a", 90, 1), Target("b", 10, 1)), picks(Target("a", 50, 1), Target("b", 50, 1))
    assert 800 <= tenth.count("b") <= 1200
    assert 4800 <= half.count("b") <= 5200
    assert ("b", "a") not in Counter(zip(tenth, half, strict=True))


def test_only_the_tasks_of_a_target_that_cannot_take_them_move():
    a, b = Target("a", 1, 1), Target("b", 1, 2)
    before, after = picks(a, b, Target("c", 1, 1)), picks(a, b, Target("c", 1, 0))
    assert set(zip(before, after, strict=True)) == {("a", "a"), ("b", "b"), ("c", "a"), ("c", "b")}
    assert set(picks(a, b, version=2)) == {"b"}
