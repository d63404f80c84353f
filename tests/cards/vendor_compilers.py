"""Intel's and AMD's GPU compilers, as Debian packages them. They need no card."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

AMD_LIBRARY = Path("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode")
AMD_PARTS = ["opencl", "ocml", "ockl", "oclc_abi_version_500", "oclc_correctly_rounded_sqrt_off", "oclc_daz_opt_off"]
AMD_PARTS += ["oclc_finite_only_off", "oclc_unsafe_math_off"]
# This library is older than RDNA 3. Nothing runs, so its functions for RDNA 2 can stand in.
AMD_CARD_PARTS = {
    "gfx90a": ["oclc_isa_version_90a", "oclc_wavefrontsize64_on"],
    "gfx1100": ["oclc_isa_version_1030", "oclc_wavefrontsize64_off"],
    "gfx1201": ["oclc_isa_version_1030", "oclc_wavefrontsize64_off"],
}


@dataclass
class Compiled:
    assembly: str
    spilled_bytes: int  # all that a thread keeps in memory rather than in registers


def run(command: list[str], **variables: str) -> str:
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}\n{done.stdout}{done.stderr}")
    return done.stdout


def total(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text)))


def compile_for_intel(source: Path, card: str, options: str) -> Compiled:
    folder = source.with_suffix(".dump")
    command = ["ocloc", "compile", "-file", str(source), "-device", card, "-options", options, "-out_dir", str(folder)]
    run(command, IGC_ShaderDumpEnable="1", IGC_DumpToCustomDir=f"{folder}/")
    last = max(folder.glob("*_simd*.asm"), key=lambda path: path.stat().st_mtime)  # it may try more than once
    assembly, header = last.read_text(), last.with_suffix(".cos").read_text()
    arrays = total(r"PerThreadPrivateMemorySize= (\d+)", header)
    return Compiled(assembly, arrays + total(r"//\.(?:spill|private memory) size (\d+)", assembly))


def compile_for_amd(source: Path, card: str, options: str) -> Compiled:
    command = ["clang-22", "-target", "amdgcn-amd-amdhsa", f"-mcpu={card}", *options.split(), "-O3", "-nogpulib", "-S"]
    for part in AMD_PARTS + AMD_CARD_PARTS[card]:
        command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", f"{AMD_LIBRARY / part}.bc"]
    assembly = run([*command, str(source), "-o", "-"])
    spilled = 4 * total(r"\.vgpr_spill_count: +(\d+)", assembly)
    return Compiled(assembly, max(spilled, total(r"\.private_segment_fixed_size: +(\d+)", assembly)))


def compile_for(source: Path, card: str) -> Compiled:
    """The source is one that the stand-in card has saved, with Kiln's options beside it."""
    options = Path(f"{source}.options").read_text()
    return (compile_for_amd if card in AMD_CARD_PARTS else compile_for_intel)(source, card, options)
