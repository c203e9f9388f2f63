"""The build backend: Hatchling, plus a hook that puts the kernels' machine code into a wheel."""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import hatchling.build
from hatchling.build import *  # noqa: F403
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOR_FITTING = ("narwhals", "numba", "scikit-learn", "scipy")


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    """Building a wheel fits some models, so it needs what they need.

    Hatchling's own setting for this would also make an editable install wait for these packages.
    """
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = [line for line in project["dependencies"] if line.startswith(_FOR_FITTING)]
    return hatchling.build.get_requires_for_build_wheel(config_settings) + needed


class KernelsHook(BuildHookInterface):
    """Compiles the common kernels, except for an editable install, whose source will change."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Compile into a temporary folder, and have it copied into the wheel."""
        self._folder = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        # Settings such as NUMBA_BOUNDSCHECK are the builder's, and not the users'.
        environment = {name: value for name, value in os.environ.items() if name[:6] != "NUMBA_"}
        # pip names its build environment in PYTHONPATH, so that must stay.
        paths = [str(Path(self.root, "src")), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        script = Path(self.root, "tools", "build_kernels.py")
        if subprocess.call([sys.executable, script, self._folder.name], env=environment):
            # The build gets the newest dependencies. The user's own may well work.
            self.app.display_warning("The kernels were not built, and will compile on first use.")
            return
        build_data["force_include"][self._folder.name] = "dendrum/_jit/shipped"
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, *_: Any) -> None:
        """Remove the temporary folder."""
        self._folder.cleanup()
