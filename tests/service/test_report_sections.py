"""A report's sections, where the analyses behind them hang or fail."""

import asyncio

from sparsetd.report import document
from sparsetd_service.routes import model_sections
from sparsetd_storage.errors import QueueFullError


def test_a_report_keeps_what_is_ready_and_explains_the_rest(monkeypatch):
    async def analyse(service, model_id, name, by):
        if name == "backtest":
            await asyncio.Event().wait()
        if name == "segments":
            raise QueueFullError("The queue is full.")
        return {"total": 1} if name == "extremes" else 1 / 0

    monkeypatch.setattr(model_sections, "_analyse", analyse)
    names = ["backtest", "segments", "extremes", "calibration"]
    assert asyncio.run(model_sections.sections_within(0.01, None, "m", names)) == {
        "backtest": {"reason": document.UNFINISHED},
        "segments": {"reason": "The queue is full."},
        "extremes": {"total": 1},
        "calibration": {"reason": document.FAILED},
    }
