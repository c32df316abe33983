"""A preview suggests roles that an upload accepts, and the units that it will have."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.readers.formats import format_of
from sparsetd.readers.tables.files.opening import open_file
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.previews.preview import TimeUnits, preview
from sparsetd.report.units import Units
from tests.support.files import workbook

ROW = np.arange(120)
CUSTOMER, STEP = np.divmod(ROW, 4)
NOISE = np.random.default_rng(0).normal(size=len(ROW)).round(2)


def days(numbers):
    return pd.Timestamp("2024-01-13") + pd.to_timedelta(numbers, unit="D")


def previewed(path):
    return preview(open_file(path, format_of(path), TableOptions()))


SHOP = {
    "order_id": ("ignore", 7000 + 3 * ROW),
    "InvoiceNo": ("ignore", 500 + ROW // 2),
    "customer_age": ("feature", 20 + CUSTOMER),
    "customer_id": ("episode", CUSTOMER),
    "signup_date": ("ignore", days(CUSTOMER)),
    "order_date": ("time", days(CUSTOMER + 7 * STEP)),
    "payment_method": ("feature", np.where(NOISE > 0, "card", "cash")),
    "amount": ("reward", 50 + NOISE),
    "treatment": ("action", np.where(ROW % 3, "coupon", "nothing")),
    "store_id": ("categorical", ROW % 5),
    "note": ("ignore", [f"called about order {i}" for i in ROW]),
    "churned": ("terminated", (STEP == 3) & (CUSTOMER % 2 == 0)),
}
WARD = {
    "id": ("episode", CUSTOMER),
    "visit_day": ("time", 30 * STEP),
    "treatment_cost": ("reward", 9 + NOISE),
}
GERMAN = {
    "Kunde": ("episode", CUSTOMER),
    "Datum": ("time", [f"15.{month + 1:02}.2024" for month in STEP]),
    "Betrag": ("reward", NOISE),
    "status": (None, np.where(ROW % 8 == 3, "cancelled", "active")),
}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("columns", "step"), [(SHOP, (1, "week")), (WARD, (30, "day")), (GERMAN, (1, "month"))]
)
def test_an_upload_accepts_the_suggestions_and_has_the_units(columns, step, suffix, tmp_path):
    frame = pd.DataFrame({name: values for name, (_, values) in columns.items()})
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"log.{suffix}", index=False)
    found = previewed(path).columns
    assert {each.name: each.role for each in found} == {
        name: role for name, (role, _) in columns.items()
    }
    options = {each.role: each.name for each in found if each.role not in (None, "feature")}
    options["ignore"] = [each.name for each in found if each.role == "ignore"]
    units = Units.of(sparsetd.read_table(path, ending="truncated", **options).layout.reading)
    assert (units.step_length, units.time_unit) == step
    assert [each.units for each in found if each.role == "time"] == [TimeUnits(*step)]


def test_uneven_dates_have_no_step_and_words_no_units(tmp_path):
    frame = pd.DataFrame({"user": CUSTOMER, "date": days(STEP**2), "plan": "basic"})
    frame.to_csv(path := tmp_path / "log.csv", index=False)
    assert [each.units for each in previewed(path).columns[1:]] == [TimeUnits(None, "day"), None]


def test_a_wide_table_lists_every_name(tmp_path):
    names = [f"x{j}" for j in range(400)]
    names[300] = "amount"
    pd.DataFrame(np.eye(400)[:5] / 2, columns=names).to_csv(path := tmp_path / "t", index=False)
    found = previewed(path)
    assert found.names == names
    assert [each.name for each in found.columns if each.role == "reward"] == ["amount"]


@pytest.mark.parametrize("is_workbook", [False, True])
@pytest.mark.parametrize(
    "title",
    [["Abonnements, Stand 31.12.2024", "", ""], ["Abonnements", "Stand", "Dezember"]],
)
def test_a_title_is_not_the_header(title, is_workbook, tmp_path):
    header = ["Kunde", "Betrag, EUR", "Monat"]
    rows = [title, header, *([f"K{i // 4}", f"{i},50", str(i % 4)] for i in range(12))]
    text = "\n".join(map(";".join, rows))
    (path := tmp_path / "log").write_bytes(workbook({"A": rows}) if is_workbook else text.encode())
    assert previewed(path).names == header
    data = sparsetd.read_table(path, episode="Kunde", time="Monat", reward=1, ending="truncated")
    assert data.layout.feature_names == ["Betrag, EUR"]
