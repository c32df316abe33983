"""A fit's results as the JSON that the database holds. A name here never changes."""

from collections.abc import Iterable, Mapping
from typing import Any

from sparsetd import Diagnostic, PolicyValue
from sparsetd.estimation.scale import ProblemScale
from sparsetd.inference.calibration import Calibration
from sparsetd.inference.error_limit import ErrorLimit
from sparsetd.inference.estimates import ValueEstimate
from sparsetd.inference.theorem import Comparator, Theorem
from sparsetd.result.model import Bounds

Json = dict[str, Any]


def diagnostics_json(diagnostics: Iterable[Diagnostic]) -> list[Json]:
    return [{"code": diagnostic.code, "message": diagnostic.message} for diagnostic in diagnostics]


def policy_value_json(value: PolicyValue) -> Json:
    return _estimate_json(value) | {
        "over": value.over,
        "mean_return": value.mean_return,
        "baseline": _estimate_json(value.baseline) if value.baseline else None,
        "difference": _estimate_json(value.difference) if value.difference else None,
        "support": value.support,
        "method": value.method,
        "extrapolated": value.extrapolated,
    }


def read_policy_value(stored: Json) -> Json:
    """What `policy_value_json` wrote, with null for the fields that earlier releases lacked."""
    return stored | {name: stored.get(name) for name in ("method", "extrapolated")}


def calibration_json(calibration: Calibration) -> Json:
    bins = [
        {
            "n": bin_.n,
            "predicted": bin_.predicted,
            "observed": bin_.observed,
            "standard_error": bin_.standard_error,
        }
        for bin_ in calibration.bins
    ]
    return {"bins": bins, "bootstrapped": calibration.bootstrapped, "reason": calibration.reason}


def bounds_json(bounds: Bounds) -> dict[str, Json]:
    """The ingredients of each kind of bound."""
    empirical = bounds.empirical
    return {
        "theorem": _theorem_json(bounds.theorem),
        "empirical": {
            "distance": empirical.distance,
            "lstd_error": empirical.lstd_error,
            "dimensions": empirical.dimensions,
            "n_groups": empirical.n_groups,
            "reason": empirical.reason,
        },
    }


def read_bounds(stored: Mapping[str, Json]) -> Bounds:
    """The inverse of `bounds_json`."""
    empirical = stored["empirical"]
    return Bounds(
        theorem=_read_theorem(stored["theorem"]),
        empirical=ErrorLimit(
            distance=empirical["distance"],
            lstd_error=empirical["lstd_error"],
            dimensions=empirical["dimensions"],
            n_groups=empirical["n_groups"],
            reason=empirical["reason"],
        ),
    )


def _estimate_json(value: ValueEstimate) -> Json:
    return {
        "estimate": value.estimate,
        "interval": value.interval,
        "reason": value.reason,
        "standard_error": value.standard_error,
    }


def _theorem_json(theorem: Theorem) -> Json:
    scale = theorem.scale
    return {
        "scale": {
            "n": scale.n,
            "k": scale.k,
            "gamma": scale.gamma,
            "r_max": scale.r_max,
            "feature_max": scale.feature_max,
        },
        "lam": theorem.lam,
        "alpha": theorem.alpha,
        "relax": theorem.relax,
        "one_trajectory": theorem.one_trajectory,
        "free_constant": theorem.free_constant,
        "nu": theorem.nu,
        "comparator": _comparator_json(theorem.comparator) if theorem.comparator else None,
        "reason": theorem.reason,
    }


def _comparator_json(comparator: Comparator) -> Json:
    return {
        "source": comparator.source,
        "l1_norm": comparator.l1_norm,
        "l2_norm": comparator.l2_norm,
        "distance": comparator.distance,
    }


def _read_theorem(stored: Json) -> Theorem:
    scale = stored["scale"]
    return Theorem(
        scale=ProblemScale(
            n=scale["n"],
            k=scale["k"],
            gamma=scale["gamma"],
            r_max=scale["r_max"],
            feature_max=scale["feature_max"],
        ),
        lam=stored["lam"],
        alpha=stored["alpha"],
        relax=stored["relax"],
        one_trajectory=stored["one_trajectory"],
        free_constant=stored["free_constant"],
        nu=stored["nu"],
        comparator=_read_comparator(stored["comparator"]) if stored["comparator"] else None,
        reason=stored["reason"],
    )


def _read_comparator(stored: Json) -> Comparator:
    return Comparator(
        source=stored["source"],
        l1_norm=stored["l1_norm"],
        l2_norm=stored["l2_norm"],
        distance=stored["distance"],
    )
