"""The rig: real SGLang and vLLM with EAGLE3 on a GPU, with planted faults. See docs/lab.md."""
