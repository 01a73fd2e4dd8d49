"""The page of settings is complete."""

import re
from pathlib import Path

from wayline.settings import READ_ELSEWHERE, Settings

ROOT = Path(__file__).parents[2]


def test_every_setting_has_a_row_and_every_row_a_setting():
    rows = re.findall(r"^\| `(WAYLINE_\w+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    declared = {f"WAYLINE_{name.upper()}" for name in (*Settings.model_fields, *READ_ELSEWHERE)}
    assert sorted(rows) == sorted(declared)
    source = "".join(file.read_text() for file in (ROOT / "wayline").rglob("*.py"))
    assert set(re.findall(r"WAYLINE_[A-Z][A-Z_]+", source)) <= declared
