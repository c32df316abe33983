"""The manual runs as written, shows what it prints, and omits no setting, option or route."""

import json
import re

import pytest

from examples import make_purchases, make_visits, make_ward
from sparsetd import FitOptions
from sparsetd.bases.options import BasisOptions
from sparsetd.readers.tables.options import TableOptions
from sparsetd_service.settings import Settings
from tests.support.manual import ELLIPSIS, ROOT, read_blocks, run_blocks, run_guide, shows

README = ROOT / "README.md"
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
REFERENCE = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, *GUIDES, *REFERENCE]
MANUAL = "".join(page.read_text() for page in PAGES)


def name_of(page):
    return page.name


def test_the_readme_reaches_the_value_of_the_simulated_subscriber(server, tmp_path):
    calls = [block for block in read_blocks(README) if block.language == "bash"]
    answer = json.loads(run_blocks(calls, server, tmp_path)[0])
    # From the example's churn rates, an active subscriber stays 6.04 discounted months.
    assert answer == {"value": pytest.approx(25 * 6.04, rel=0.15)}


@pytest.mark.parametrize(
    "page",
    [page for page in REFERENCE if re.search("```(python|bash)", page.read_text())],
    ids=name_of,
)
@pytest.mark.slow
def test_snippets_run(page, server, tmp_path):
    printed = run_blocks(read_blocks(page), server, tmp_path)
    assert '"detail"' not in "".join(printed.values())


@pytest.mark.parametrize("page", [README, *GUIDES], ids=name_of)
@pytest.mark.slow
def test_a_page_shows_what_its_code_gives(page, server, tmp_path):
    """A text block is the output of the block before it, and a CSV block has rows of its file."""
    blocks = read_blocks(page)
    printed = run_blocks(blocks, server, tmp_path)
    for at, block in enumerate(blocks):
        if block.language == "text":
            assert shows(block.text, printed[at - 1]), printed[at - 1]
        elif block.language == "csv":
            assert shows(block.text + ELLIPSIS, (tmp_path / block.file).read_text()), block.file
        elif block.text.startswith("sparsetd fit"):
            # The command is the same fit as the first output that names an interval.
            summary = next(each.text for each in blocks if "95% interval" in each.text)
            assert shows(summary.partition(ELLIPSIS)[0] + ELLIPSIS, printed[at]), printed[at]


@pytest.mark.parametrize(
    ("shown", "agrees"),
    [
        ("c01 is 1.23\n2024-12-31\nend", True),
        ("c01 is 1.2\n...\nend", True),
        ("...\nend\n...", True),
        ("c01 is 1.26\n...", False),
        ("c01 is -1.23\n...", False),
        ("c02 is 1.23\n...", False),
        ("...\n2024-12-30\n...", False),
        ("c01 is 1.23\nend", False),
        ("c01 is 1.23", False),
        ("", False),
    ],
)
def test_shown_output_may_differ_only_by_rounding_and_ellipses(shown, agrees):
    assert shows(shown, "c01 is 1.2345\n2024-12-31\nend\n") == agrees


@pytest.mark.slow
def test_the_guides_files_are_those_of_their_simulations():
    tables = {
        "purchases": make_purchases.simulate()[0],
        "visits": make_visits.simulate()[0],
        "ward": make_ward.simulate(),
    }
    for name, table in tables.items():
        lines = table.to_csv(index=False, float_format="%.2f").splitlines()
        assert lines == (ROOT / "examples" / f"{name}.csv").read_text().splitlines()


def holds(estimate, truth):
    low, high = estimate.interval
    return low <= truth <= high


@pytest.mark.slow
def test_the_guide_to_customer_value_finds_the_truth():
    guide = run_guide("customer-value")
    first_year = make_purchases.true_first_year()
    assert holds(guide["model"].policy_value, first_year["all"])
    assert all(holds(channel, first_year[channel.label]) for channel in guide["channels"])
    assert guide["scores"].sum() == pytest.approx(make_purchases.true_next_year().sum(), rel=0.1)


@pytest.mark.slow
def test_the_guide_to_survival_finds_the_truth():
    guide = run_guide("survival")
    assert holds(guide["model"].policy_value, make_visits.true_life_expectancy())
    outlooks = make_visits.true_outlooks()
    assert guide["months_left"].corr(outlooks) > 0.9
    assert guide["offered"].mean() == pytest.approx(outlooks[guide["offered"].index].mean(), abs=2)


@pytest.mark.slow
def test_the_guide_to_a_treatment_policy_finds_the_truth():
    model = run_guide("treatment-policy")["model"]

    def learned(patients, _rng):
        return model.action(patients[["age", "severity"]]) == "drug"

    stay = make_ward.true_stay(learned, n_patients=20_000)
    best_stay = make_ward.true_stay(make_ward.drug_from(make_ward.BREAK_EVEN + 1))
    assert stay == pytest.approx(best_stay, abs=0.1)
    assert holds(model.policy_value, -stay)
    assert holds(model.policy_value.difference, make_ward.true_stay() - stay)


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
