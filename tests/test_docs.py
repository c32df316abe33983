"""The manual runs as written, and omits no setting, option or route."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sparsetd import FitOptions
from sparsetd.bases.options import BasisOptions
from sparsetd.readers.tables.options import TableOptions
from sparsetd_service.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "".join(page.read_text() for page in PAGES)
ENV = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def run_page(page, server, folder):
    """The output of a page's Python blocks as one program, then of its bash blocks as another."""
    (folder / "examples").symlink_to(ROOT / "examples")
    text = page.read_text().replace("127.0.0.1:8000", server.url)
    env = ENV | {"SPARSETD_URL": server.url}
    for language, command in ("python", [sys.executable]), ("bash", ["bash", "-eo", "pipefail"]):
        code = "".join(re.findall(f"```{language}\n(.*?)```", text, re.DOTALL))
        output = subprocess.check_output([*command, "-c", code], cwd=folder, text=True, env=env)
    return output


def test_the_readme_reaches_the_value_of_the_simulated_subscriber(server, tmp_path):
    # From the example's churn rates, an active subscriber stays 6.04 discounted months.
    answer = json.loads(run_page(PAGES[0], server, tmp_path))
    assert answer == {"value": pytest.approx(25 * 6.04, rel=0.15)}


@pytest.mark.parametrize(
    "page", [page.name for page in PAGES[1:] if re.search("```(python|bash)", page.read_text())]
)
@pytest.mark.slow
def test_snippets_run(page, server, tmp_path):
    assert '"detail"' not in run_page(ROOT / "docs" / page, server, tmp_path)


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"]\(([\w./-]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in map(anchor_of, headings), f"{page.name}: {path}#{anchor}"


def test_nothing_is_left_out(server):
    routes = server.get("/openapi.json").json()["paths"]
    names = [
        *(f"SPARSETD_{name.upper()}" for name in Settings.model_fields),
        *(name.rstrip("_") for name in FitOptions.model_fields),
        *TableOptions.model_fields,
        *BasisOptions.model_fields,
        *(
            f"{verb.upper()} {re.sub('{.*?}', '{id}', path)}"
            for path in routes
            for verb in routes[path]
        ),
    ]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []
