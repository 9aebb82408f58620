"""Where benchmarks put their figures."""

import json
import os
from pathlib import Path
from typing import Any

VARIABLE = "BENCHMARK_FIGURES"


def keep(**figures: Any) -> None:
    """Appends a line of JSON to the file that BENCHMARK_FIGURES names, if it is set."""
    if name := os.environ.get(VARIABLE):
        with Path(name).open("a") as file:
            print(json.dumps(figures), file=file)
