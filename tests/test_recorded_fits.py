"""No answer changes by accident. Other tests say whether the answers are right."""

import json

import pytest

from tests.support.compare import assert_within
from tests.support.recorded_fits import FILE, FITS, answers

RECORDED = json.loads(FILE.read_text())


@pytest.mark.parametrize("name", FITS)
@pytest.mark.slow
def test_a_fit_gives_its_recorded_answers(name):
    assert_within(RECORDED[name], answers(FITS[name]()), rel=1e-5, abs=1e-8)
