import subprocess

from orchestrator_tools.copies import caches
from orchestrator_tools.values.launch import Launch


def filled(tmp_path, files, **env):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    ours = tmp_path / "ours"
    ours.mkdir()
    env |= {"HOME": str(tmp_path / "a home")}
    launch = Launch(engine="sglang", argv=["sglang", "serve"], env=env, cwd=str(tmp_path))
    subprocess.run(["sh", "-s"], input=caches.filling(launch, "nobody", str(ours)), text=True, check=True)
    return {str(path.relative_to(ours)): path.read_text() for path in ours.rglob("*") if path.is_file()}


def test_kernels_come_along_and_locks_and_weights_do_not(tmp_path):
    theirs = [f"a home/.cache/sglang/{name}" for name in ("triton/k/a.cubin", "triton/k/lock", "ple/weights")]
    assert filled(tmp_path, theirs) == {"triton_cache_dir/k/a.cubin": theirs[0]}

    subprocess.run(caches.removal(str(tmp_path / "ours")), shell=True, check=True)
    assert not any((tmp_path / "ours").iterdir()) and all((tmp_path / name).exists() for name in theirs)


def test_a_cache_is_taken_from_where_the_launch_put_it(tmp_path):
    found = filled(tmp_path, ["mine/a", "a home/.cache/vllm/a"], VLLM_CACHE_ROOT="mine")
    assert found == {"vllm_cache_root/a": "mine/a"}
    assert (tmp_path / "ours/vllm_cache_root").stat().st_mode & 0o077 == 0


def test_a_link_counts_with_all_that_it_leads_to(tmp_path, monkeypatch):
    monkeypatch.setattr(caches, "_FILL", caches._FILL.replace(str(caches.MOST_MIB << 10), "100"))
    (tmp_path / "mine").mkdir()
    (tmp_path / "weights").write_text("x" * 200_000)
    (tmp_path / "mine/link").symlink_to(tmp_path / "weights")
    assert filled(tmp_path, ["mine/a"], VLLM_CACHE_ROOT="mine") == {}
