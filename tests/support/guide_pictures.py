"""Draws the guides' pictures from the guides' own fits: python -m tests.support.guide_pictures"""

from contextlib import contextmanager

import matplotlib as mpl
import pandas as pd
from matplotlib.dates import DateFormatter, YearLocator
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from examples import make_purchases, make_ward
from tests.support.manual import ROOT, run_guide

BLUE = "#1f66b0"
ORANGE = "#c8560a"
GREY = "#767676"
# The background is opaque, so that the pictures can be read on a dark page.
STYLE = {
    "figure.facecolor": "white",
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.1,
    "font.size": 11,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "guides",
}
MARGIN = 0.3
COST_OF_A_CUSTOMER = 50


@contextmanager
def picture(name, title, height=3.4):
    """Yields the axes, then saves them over their legend."""
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(7.5, height), layout="constrained")
        axes = figure.subplots()
        axes.set_title(title)
        yield axes
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside lower center", ncols=4)
        figure.savefig(ROOT / "docs" / "images" / f"guide-{name}.svg", metadata={"Date": None})


def mark_years(axes):
    axes.xaxis.set_major_locator(YearLocator())
    axes.xaxis.set_major_formatter(DateFormatter("%Y"))


def draw_channels(channels):
    truth = make_purchases.true_first_year()
    labels = [channel.label for channel in channels]
    estimates = [MARGIN * channel.estimate for channel in channels]
    lows, highs = ([MARGIN * channel.interval[end] for channel in channels] for end in (0, 1))
    with picture("channels", "First-year margin of a new customer", height=2.7) as axes:
        axes.hlines(labels, lows, highs, color=BLUE)
        axes.plot(estimates, labels, "o", color=BLUE, label="Estimate, with 95% interval")
        axes.plot(
            [MARGIN * truth[each] for each in labels], labels, "x", color=ORANGE, label="Truth"
        )
        axes.axvline(COST_OF_A_CUSTOMER, color=GREY, linestyle="--", label="Cost of a customer")
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.xaxis.set_major_formatter("${x:.0f}")


def draw_customers(orders, scores):
    shown = scores.iloc[60::120].sort_values()
    orders = orders[orders.customer.isin(shown.index)]
    rows = orders.customer.map(shown.index.get_loc)
    with picture("customers", "Twelve customers' orders, by date and size", height=3.8) as axes:
        axes.scatter(pd.to_datetime(orders.date), rows, orders.amount, color=BLUE, alpha=0.6)
        axes.set_yticks(range(len(shown)), shown.index)
        axes.set_xlim(pd.Timestamp("2023"), pd.Timestamp("2026-01-15"))
        axes.grid(axis="y", color="#e4e4e4")
        axes.set_axisbelow(True)
        mark_years(axes)
        forecasts = axes.secondary_yaxis("right")
        forecasts.set_yticks(range(len(shown)), [f"${value:.0f}" for value in shown])
        forecasts.set_ylabel("Forecast for 2026")


def draw_follow_up(visits):
    visits = visits[visits.patient.isin(visits.patient.unique()[:690:23])]
    visits = visits.astype({"date": "datetime64[s]", "last_contact": "datetime64[s]"})
    visits = visits.assign(row=pd.factorize(visits.patient)[0])
    patients = visits.groupby("row").first()
    endings = {
        "died": ("x", ORANGE, "Died: terminated"),
        "lost": ("o", BLUE, "Lost: cut off"),
        "in care": (">", BLUE, "In care: cut off"),
    }
    with picture("follow-up", "Thirty patients, from first visit to last contact", 4.2) as axes:
        axes.hlines(patients.index, patients.date, patients.last_contact, color=GREY, linewidth=0.8)
        axes.plot(visits.date, visits.row, "|", color=GREY, markersize=4, label="Visit")
        for outcome, (marker, colour, label) in endings.items():
            ended = patients[patients.outcome == outcome]
            axes.plot(ended.last_contact, ended.index, marker, color=colour, label=label)
        axes.invert_yaxis()
        axes.set_yticks([])
        axes.spines.left.set_visible(False)
        mark_years(axes)


def draw_calibration(bins):
    with picture("calibration", "Months of life, for patients left out of the fit", 4) as axes:
        axes.axline((0, 0), slope=1, color=GREY, linestyle="--", label="Perfect agreement")
        axes.errorbar(
            [group.predicted for group in bins],
            [group.observed for group in bins],
            [2 * group.standard_error for group in bins],
            fmt="o",
            color=BLUE,
            label="A group, ± 2 standard errors",
        )
        axes.set(xlabel="Predicted", ylabel="Observed", xlim=(0, 80), ylim=(0, 80))


def draw_confounding(ward):
    shares = (ward.treatment == "drug").groupby(ward.severity).mean()
    with picture("confounding", "Share of days on which the doctors gave the drug", 2.7) as axes:
        axes.bar(shares.index, shares, color=BLUE)
        axes.set(xlabel="Severity", xticks=shares.index, ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def draw_treatment(model, age=65):
    severity = range(1, make_ward.MAX_SEVERITY + 1)
    q = model.q(pd.DataFrame({"age": age, "severity": severity}))
    with picture("treatment", f"Days saved by giving the drug today, at age {age}") as axes:
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(severity, q["drug"] - q["rest"], "o-", color=BLUE, label="The model")
        axes.plot(severity, make_ward.true_days_saved(age), "x--", color=ORANGE, label="Truth")
        axes.set(xlabel="Severity", ylabel="Days", xticks=severity)


if __name__ == "__main__":
    shop = run_guide("customer-value")
    draw_channels(shop["channels"])
    draw_customers(shop["orders"], shop["scores"])
    clinic = run_guide("survival")
    draw_follow_up(clinic["visits"])
    draw_calibration(clinic["calibration"].bins)
    ward = run_guide("treatment-policy")
    draw_confounding(ward["ward"])
    draw_treatment(ward["model"])
