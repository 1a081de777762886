import re
import runpy

import pytest

from support import ROOT
from sushi_bridge import config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [text for page in PAGES for text in re.findall(r"(?s)```toml\n(.*?)```", page.read_text(encoding="utf-8"))]


def test_the_table_of_reports_is_what_the_recipes_generate():
    script = runpy.run_path(str(ROOT / "docs/reports_table.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert "| CR3 |" in page
    assert page == script["updated_page"](), "run: python docs/reports_table.py"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda text: text.split()[0])
def test_each_example_of_a_configuration_loads(example, tmp_path):
    (tmp_path / "c.toml").write_text(f'{example}\n[providers.added]\nurl = "https://a.example"', encoding="utf-8")
    loaded = config.load(tmp_path / "c.toml")
    assert len(loaded.providers) + len(loaded.reports) > 1
