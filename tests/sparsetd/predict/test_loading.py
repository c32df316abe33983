"""A saved model stands alone."""

import subprocess
import sys
from pathlib import Path

FILES = Path(__file__).parents[2] / "storage" / "released" / "0005-model-files"
SCRIPT = """
import sys, sparsetd
for file in sys.argv[1:]:
    sparsetd.load(file).value(observations={"level": 0, "age": 1})
print(*sys.modules)
"""


def test_loading_and_asking_import_no_training_code():
    files = [FILES / f"{name}.npz" for name in ("tree", "network", "tiles")]
    modules = subprocess.check_output([sys.executable, "-c", SCRIPT, *files], text=True).split()
    layers = {name.split(".")[1] for name in modules if name.startswith("sparsetd.")}
    assert layers == {"api", "report", "predict", "bases", "data", "_utils", "errors"}
    assert not {"pyarrow", "sklearn", "scipy.linalg"} & set(modules)
