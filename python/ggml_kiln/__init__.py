"""Put llama-cpp-python, pywhispercpp and other bindings of ggml on the GPU."""

import ctypes
import importlib
import importlib.util
import os
import re
import shutil
import tempfile
from pathlib import Path

__all__ = ["PLUGIN", "load"]

PLUGIN = Path(__file__).with_name("libggml-kiln.so")

_BINDINGS = ("llama_cpp", "_pywhispercpp")
_REGISTRY_LIBRARY = re.compile(r"/.*/libggml(?:-[0-9a-f]{8})?\.so[.\d]*$", re.MULTILINE)  # wheels add a hash
_devices: dict[str, list[str]] = {}  # for each ggml that has Kiln


def _loaded_ggml() -> set[str]:
    return set(_REGISTRY_LIBRARY.findall(os.fsdecode(Path("/proc/self/maps").read_bytes())))


def _register(library: str, plugin: str | Path) -> list[str]:
    ggml = ctypes.CDLL(library)
    ggml.ggml_backend_load.restype = ggml.ggml_backend_reg_dev_get.restype = ctypes.c_void_p
    ggml.ggml_backend_dev_name.restype = ctypes.c_char_p
    if not ggml.ggml_backend_reg_count():  # the binding would load its own backends only into an empty list
        ggml.ggml_backend_load_all()
    registry = ctypes.c_void_p(ggml.ggml_backend_load(os.fsencode(plugin)))
    if not registry:
        raise RuntimeError(f"Kiln cannot run in {library}; ggml's log, by default on standard error, says why")
    indices = map(ctypes.c_size_t, range(ggml.ggml_backend_reg_dev_count(registry)))
    devices = (ctypes.c_void_p(ggml.ggml_backend_reg_dev_get(registry, index)) for index in indices)
    return [ggml.ggml_backend_dev_name(device).decode() for device in devices]


def _register_copy(library: str, plugin: str | Path) -> list[str]:
    """A loaded plug-in is fitted to one ggml, so each further one gets its own."""
    with tempfile.TemporaryDirectory() as folder:
        return _register(library, shutil.copy(plugin, folder))


def load(plugin: str | Path = PLUGIN) -> list[str]:
    """Add Kiln's devices to every binding that has been imported, and return their names.

    Call it before loading a model. With no binding imported yet, it imports those of llama-cpp-python and pywhispercpp
    that are installed. Raises RuntimeError rather than leave a model on the CPU.
    """
    if not Path(plugin).is_file():
        raise RuntimeError(f"there is no {plugin}; install Kiln's wheel, or pass the path of libggml-kiln.so")
    if not _loaded_ggml():
        for binding in filter(importlib.util.find_spec, _BINDINGS):
            importlib.import_module(binding)
    for library in sorted(_loaded_ggml() - _devices.keys()):
        _devices[library] = (_register_copy if _devices else _register)(library, Path(plugin).resolve())
    if not _devices:
        raise RuntimeError("no libggml.so is loaded; install llama-cpp-python or pywhispercpp, or import your binding")
    if not all(_devices.values()):
        raise RuntimeError("Kiln found no device; `kiln devices` says why")
    return list(next(iter(_devices.values())))
