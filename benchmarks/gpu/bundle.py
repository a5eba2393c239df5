"""Packs the rig for a GPU machine that has no network: `python -m benchmarks.gpu.bundle FOLDER ENGINE...`.

The product is built from this checkout each time. The rest is packed once, and kept among the tests' parts.
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks.gpu.shrink import shrink
from tests.support.cpu_engines.servers import MODEL, MODEL_FILES
from tests.support.parts import PARTS

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
MACHINE = ["--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_34"]
# Never imported here, and large.
UNUSED = [
    "bin",
    "zstandard/_cffi*.so",
    "jedi/third_party",
    "pycountry/locales",
    "mistral_common/data",
    "sglang/test",
    "sglang/multimodal_gen/test",
    "sglang/srt/rust_extensions/_server.*.so",
    "sglang/srt/rust_extensions/_bench.*.so",
    "sglang/srt/rust_extensions/_multimodal.*.so",
    "sglang/**/configs/**/E=*.json",
    "vllm/vllm-rs",
    "vllm/vllm_flash_attn",
    "vllm/third_party/*/",
    "vllm/**/*.so",
    "vllm/**/configs/*.json",
    "**/__pycache__",
]


def bundle(folder: Path, engines: list[str], with_8b: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("*.packages.tar.xz"):
        stale.unlink()
    requirements = {name: (HERE / f"requirements/{name}.txt").read_text() for name in engines}
    for name, text in {"libraries": libraries(), **requirements}.items():
        shutil.copy(packed(name, text), folder / f"{name}.packages.tar.xz")
    with tempfile.TemporaryDirectory() as stage:
        product = Path(stage, "product")
        install(product, "--reinstall", "--no-binary", "debug-orchestrator", PROJECT)
        shutil.copytree(HERE, product / "benchmarks/gpu")
        pack(product, folder / "product.packages.tar.xz")
    if with_8b:
        shrink(Path(snapshot_download(MODEL, allow_patterns=MODEL_FILES)), folder / "smol.tar.gz")
    shutil.copy(HERE / "run.sh", folder)
    megabytes = sum(path.stat().st_size for path in folder.iterdir()) / 2**20
    print(f"{folder} holds {megabytes:.1f} MiB. On the GPU machine: RESULTS=FOLDER bash run.sh CASES")


def libraries() -> str:
    """The product's dependencies that the machine lacks, pinned."""
    plain = ["--no-header", "--no-annotate", PROJECT / "pyproject.toml"]
    pins = subprocess.check_output([*UV, "pip", "compile", *MACHINE, *plain], text=True).split()
    left_out = (HERE / "requirements/left-out.txt").read_text().splitlines()
    return "\n".join(pin for pin in pins if pin.partition("==")[0] not in left_out)


def packed(name: str, requirements: str) -> Path:
    digest = hashlib.sha256(f"{requirements}{UNUSED}".encode()).hexdigest()[:12]
    archive = PARTS / "gpu-rig" / f"{name}-{digest}.tar.xz"
    if not archive.exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as stage:
            Path(stage, "requirements.txt").write_text(requirements)
            install(Path(stage, name), "--only-binary", ":all:", "-r", Path(stage, "requirements.txt"))
            pack(Path(stage, name), Path(stage, "whole.tar.xz"))
            Path(stage, "whole.tar.xz").rename(archive)
    return archive


def install(target: Path, *what: object) -> None:
    options = ["--no-deps", "--link-mode", "copy", "--python", sys.executable, "--target", target]
    subprocess.run([*UV, "pip", "install", *MACHINE, *options, *what], check=True)


def pack(folder: Path, archive: Path) -> None:
    for pattern in UNUSED:
        for path in list(folder.glob(pattern)):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    subprocess.run(["tar", "-cJf", archive, "--sort=name", "-C", folder.parent, folder.name], check=True)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= {"sglang", "vllm", "8b"}:
        sys.exit("Usage: python -m benchmarks.gpu.bundle FOLDER [sglang] [vllm] [8b]")
    bundle(Path(sys.argv[1]), [name for name in sys.argv[2:] if name != "8b"], "8b" in sys.argv[2:])
