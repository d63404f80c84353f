"""Tells hatchling to build Kiln and put it in the wheel."""

import platform
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            sys.exit("Kiln runs only on Linux so far, WSL included.")
        if version == "editable":
            sys.exit("Kiln has no editable install. Use `pip install .`, or run `make` and use build/kiln.")
        sys.path.insert(0, self.root)
        from tools import prefix, release

        tree = release.build()
        for file in (tree / release.PROGRAMS).iterdir():
            if file.suffix == ".a":
                continue
            build_data["force_include"][str(file)] = f"ggml_kiln/{file.name}"
        build_data["extra_metadata"][str(tree / release.LICENSES)] = "licenses"
        build_data["shared_data"][str(tree / "share" / "man")] = "share/man"
        build_data["tag"] = f"py3-none-manylinux_{prefix.OLDEST_GLIBC.replace('.', '_')}_{platform.machine()}"
        build_data["pure_python"] = False
