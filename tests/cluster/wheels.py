"""A package to install without an index."""

import zipfile
from pathlib import Path


def write_wheel(folder: Path, module: str, value: int, requires: str | None = None) -> str:
    """The module holds `VALUE`. Gives the file's name."""
    name, info = f"{module}-1.0-py3-none-any.whl", f"{module}-1.0.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {module}", "Version: 1.0"]
    metadata += [f"Requires-Dist: {requires}"] if requires else []
    with zipfile.ZipFile(folder / name, "w") as wheel:
        wheel.writestr(f"{module}.py", f"VALUE = {value}\n")
        wheel.writestr(f"{info}/METADATA", "\n".join(metadata))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
