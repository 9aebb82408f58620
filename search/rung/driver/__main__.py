"""`python -m rung.driver FOLDER SCRATCH [ADDRESS]`, started by `rung.api.launch`.

A process of its own keeps Ray's threads, signals and noise away from a notebook or a terminal.
"""

import gc
import sys
from pathlib import Path

from rung.store.folder import SearchFolder

if __name__ == "__main__":
    gc.set_threshold(100_000)  # Collecting would be a fifth of the time that imports take.
    from rung.driver.driver import Driver

    sys.setswitchinterval(0.0005)  # A worker waits for each answer, while Tune's loop is busy.
    Driver(SearchFolder(Path(sys.argv[1])), Path(sys.argv[2]), *sys.argv[3:]).run()
