"""Time a fit in R, which must be on the path as ``Rscript``."""

import subprocess
import tempfile
from pathlib import Path


def in_r(table, call, report, package, prepare=""):
    """Return the best time of a call on the frame ``d``, and some figures of its result ``m``."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "table.csv", index=False)
        script = f"""
            suppressMessages(library({package}))
            d <- read.csv("{path.as_posix()}", colClasses = "numeric")
            {prepare}
            times <- c()
            while (sum(times) < 2) times <- c(times, system.time(m <- {call}, FALSE)[3])
            cat(min(times), {report})"""
        output = subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout
    return [float(word) for word in output.split()]
