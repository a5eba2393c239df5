"""A vLLM platform plugin that serves from the GPU wheel on a CPU."""


def platform_name():
    return "plain_vllm.cpu.PlainCpuPlatform"
