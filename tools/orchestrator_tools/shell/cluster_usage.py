"""The read-only uses of engines, accelerator and network tools, and schedulers."""

from functools import partial

from orchestrator_tools.shell.options import Usage

# Many of these parse their own arguments, so `--` cannot be trusted to end their options.
_Tool = partial(Usage, dashes_are_text=False)

_ABOUT = "--version --help -h"
ABOUT_ITSELF = _Tool(_ABOUT, needs=_ABOUT, max_operands=0, clusters=False)
_LLAMA_ABOUT = f"{_ABOUT} --usage --list-devices"
_LLAMA = _Tool(_LLAMA_ABOUT, needs=_LLAMA_ABOUT, max_operands=0, clusters=False)
_SERVE_HELP = _Tool("--help -h", needs="--help -h", max_operands=0, clusters=False)

ENGINES = {
    **dict.fromkeys(("llama-server", "llama-cli", "llama-bench"), _LLAMA),
    "llama": _Tool(_ABOUT, clusters=False, subcommands={"": _Tool(), "serve": _LLAMA}),
    "vllm": _Tool(f"{_ABOUT} -v", clusters=False, subcommands={"": _Tool(), "serve": _SERVE_HELP}),
    "sglang": _Tool(
        _ABOUT,
        clusters=False,
        subcommands={"": _Tool(), "version": _Tool(max_operands=0), "serve": _SERVE_HELP},
    ),
}
ENGINE_MODULES = dict.fromkeys(("sglang.launch_server", "vllm.entrypoints.openai.api_server"), ABOUT_ITSELF)

_ROCM_SHOWS = """allinfo hw id vbios driverversion fwinfo productname serial uniqueid bus temp power maxpower
    use memuse meminfo memvendor clocks gpuclocks clkfrq perflevel profile fan voltage pids pidgpus topo
    topotype topoweight topohops toponuma topoaccess rasinfo pagesinfo retiredpages bw xgmierr nodesbw
    energycounter metrics computepartition memorypartition"""
_AMD_SMI = _Tool(
    """-g= --gpu= --json --csv --usage --power --clock --temperature --mem-usage --ecc --pcie --asic --bus
    --vbios --driver --vram --limit""",
    clusters=False,
)
_RDMA_SHOW = _Tool(subcommands=dict.fromkeys(("", "show"), _Tool()))
_LIMITS = ("--nofile", "--memlock", "--stack", "--nproc", "--core", "--as")

CLUSTER_USAGES = {
    **ENGINES,
    "py-spy": _Tool(subcommands={"dump": Usage(anything=True)}),
    "rocm-smi": _Tool(
        "-a -i -t -u -P -c -f -v -d= --device= --alldevices --json --csv "
        + " ".join(f"--show{what}" for what in _ROCM_SHOWS.split()),
        clusters=False,
    ),
    "amd-smi": _Tool(
        subcommands={
            "": _Tool(),
            **dict.fromkeys(("version", "list", "static", "metric", "process", "topology", "xgmi"), _AMD_SMI),
        }
    ),
    "hl-smi": _Tool("-L -q", max_operands=0),
    "xpu-smi": _Tool(subcommands={"discovery": _Tool("-j -d=", max_operands=0)}),
    "npu-smi": _Tool(subcommands={"info": _Tool("-l -m", max_operands=0)}),
    "ofed_info": _Tool("-s -n", max_operands=0),
    "cpupower": _Tool(subcommands=dict.fromkeys(("frequency-info", "idle-info"), _Tool(max_operands=0))),
    "qstat": _Tool("-a -f -n -u="),
    "bjobs": _Tool("-a -l -w -u="),
    "sacctmgr": _Tool("-n -p -P", subcommands=dict.fromkeys(("show", "list"), _Tool("-n -p -P"))),
    "dcgmi": _Tool(subcommands={"discovery": _Tool("-l --list", max_operands=0)}),
    "scontrol": _Tool(
        "-d -o --details --oneliner",
        subcommands={"show": _Tool("-d -o"), "ping": _Tool(), "listpids": _Tool(), "version": _Tool()},
    ),
    "ray": _Tool(subcommands={"status": _Tool("-v", max_operands=0)}),
    "rdma": _Tool(
        "-j -p -d", subcommands=dict.fromkeys(("link", "dev", "resource", "statistic"), _RDMA_SHOW)
    ),
    "ethtool": _Tool("-i -S -k -g -l -a -c", max_operands=1, clusters=False),
    "fuser": _Tool("-v -a -u -m -s -4 -6 -n= --verbose --all --user --mount", values={"-n": "tcp|udp|file"}),
    "prlimit": _Tool(
        f"-p= --pid= --noheadings --raw {' '.join(_LIMITS)}",
        max_operands=0,
        values=dict.fromkeys(_LIMITS, ""),  # with a value, each sets its limit
    ),
    "pidstat": _Tool("-d -h -l -r -s -t -u -v -w -I -p= -C=", operand=r"\d+"),
    "sar": _Tool("-b -B -d -q -r -u -w -W -n= -P=", operand=r"\d+"),
    "sensors": _Tool("-A -f -j -u"),
    "dmidecode": _Tool("-q -t= -s= --type= --string=", max_operands=0),
    "coredumpctl": _Tool(
        "--no-pager", subcommands=dict.fromkeys(("", "list", "info"), _Tool("-1 -r --no-pager --since="))
    ),
    **dict.fromkeys(
        ("timedatectl", "hostnamectl"),
        _Tool(subcommands=dict.fromkeys(("", "status"), _Tool(max_operands=0))),
    ),
    "crontab": _Tool("-l -u=", needs="-l", max_operands=0),
}
# Given one process these show a setting. Given one word more, they set it or run a program.
SHOWS_ONE_PROCESS = {"taskset": "-p -c -a --pid --cpu-list --all-tasks", "chrt": "-p --pid", "ionice": "-p"}
