"""What is known to be read-only. To allow a program, add it here with a case in tests/shell/cases."""

from orchestrator_tools.shell.cluster_usage import CLUSTER_USAGES, ENGINE_MODULES
from orchestrator_tools.shell.git_usage import GIT
from orchestrator_tools.shell.options import Usage


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SYSTEM_FOLDERS = _names(
    "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin /usr/local/cuda/bin /opt/rocm/bin"
)
# These usually live in a virtual environment.
IN_ANY_BIN_FOLDER = _names("python pip py-spy")
ONLY_THEIR_VERSION = _names(
    "bash cc clang cmake g++ gcc hipcc ldd make mpirun ninja node nvidia-container-cli nvidia-ctk rustc"
)
ENVIRONMENT = _names("LANG LC_ALL LC_COLLATE LC_NUMERIC TZ COLUMNS NO_COLOR IFS CUDA_VISIBLE_DEVICES")
# Names that neither the shell nor a program gives a meaning to.
OWN_VARIABLE = r"(?!\w*_proxy$)[a-z_][a-z0-9_]*|[A-Z]|PIDS?|LOG|DIR|FILE|PORT|SRC|ROOT|MODEL"

# No argument makes these write, so their arguments may be anything.
HARMLESS = _names(
    """: arch basename cat cd cksum cmp column comm cut df diff dirname du echo egrep expr false fgrep findmnt
    fold free getconf grep groups head hexdump id iostat ipcs join jq locale ls lsblk lscpu lsmem lsmod lsns
    lsof md5sum mpstat namei netstat nl nproc numastat numfmt od paste pgrep pidof printenv ps pstree
    pwd pwdx readlink realpath rev seq sha1sum sha256sum sha512sum sleep stat strings tac tail tr true type
    uname uptime vmstat w wc whereis which who whoami zcat b2sum sha224sum sha384sum expand fmt getcap getfacl
    last lsattr lsipc lslocks lsusb modinfo users ibstat ibstatus ibv_devices ibv_devinfo ibdev2netdev
    rocminfo sacct sinfo sprio squeue sshare sstat readelf lsb_release getenforce systemd-cgls zipinfo"""
)
ENDLESS = {"tail": r"-\w*[fF]|--f", "lsof": r"[-+][a-zA-Z]*r\d*$", "squeue": r"-i|--it", "sinfo": r"-i|--it"}

WRAPPERS = {
    "env": Usage("-0 -u="),
    "nice": Usage("-# -n="),
    "stdbuf": Usage("-i= -o= -e="),
    "timeout": Usage("-k= -s= --kill-after= --signal= --preserve-status --foreground"),
}
XARGS = Usage("-0 -r -t -n= -L= -d= -I= -a= --null --no-run-if-empty --max-args=")
SED = Usage("-n -E -r -s -u -z -e= --expression= --quiet --silent --regexp-extended --null-data")
AWK = Usage("-F= -v=")
READ = Usage("-r -d=")

FIND_FLAGS = _names(
    """-H -L -P -a -and -o -or -not -print -print0 -ls -prune -quit -empty -readable -writable -executable
    -xdev -mount -depth -follow -daystart -true -false -nouser -nogroup"""
)
FIND_WITH_VALUE = _names(
    """-name -iname -path -ipath -wholename -regex -iregex -regextype -lname -ilname -type -xtype -maxdepth
    -mindepth -size -mtime -mmin -ctime -cmin -atime -amin -newer -newermt -user -group -uid -gid -perm
    -links -inum -samefile -fstype -printf"""
)

_PIP = Usage(
    "-V --version",
    subcommands={
        "": Usage(),
        "list": Usage("-v -e --verbose --editable --user --format= --disable-pip-version-check"),
        "show": Usage("-f -v --files --verbose"),
        "freeze": Usage("--all --exclude-editable"),
        "check": Usage(),
    },
)
PYTHON_MODULES = {
    **ENGINE_MODULES,
    "pip": _PIP,
    "json.tool": Usage("--indent= --sort-keys --no-ensure-ascii", max_operands=1),
}
_PACKAGE = r"(?:sglang|sgl_kernel|vllm|torch|triton|transformers|flashinfer|flash_attn|xformers|numpy)"
_VERSION = rf"(?:{_PACKAGE}\.__(?:version|file)__|torch\.version\.(?:cuda|hip))"
PRINTS_A_VERSION = rf"(?:import {_PACKAGE}(?:, ?{_PACKAGE})*; ?)+print\({_VERSION}(?:, ?{_VERSION})*\)"

_DOCKER_READS = {
    "ps": Usage("-a -q -s -l -n= -f= --all --quiet --no-trunc --filter= --format="),
    "images": Usage("-a -q -f= --all --no-trunc --digests --filter= --format="),
    "logs": Usage("-t -n= --tail= --since= --until= --timestamps --details"),
    "inspect": Usage("-s -f= --format= --type= --size"),
    "stats": Usage("-a --all --no-stream --no-trunc --format=", needs="--no-stream"),
    **dict.fromkeys(("info", "version"), Usage("-f= --format=")),
    **dict.fromkeys(("top", "port", "diff", "history"), Usage()),
}
_DOCKER_GROUP = Usage(subcommands={**_DOCKER_READS, "ls": _DOCKER_READS["ps"]})
_DOCKER = Usage(
    "--version",
    subcommands={
        "": Usage(),
        **_DOCKER_READS,
        **dict.fromkeys(("container", "image", "network", "volume", "compose"), _DOCKER_GROUP),
    },
)

_SYSTEMCTL_OPTIONS = """-a -l -q -n= -p= -t= -o= --all --full --quiet --user --no-pager --no-legend --plain
    --failed --value --lines= --property= --type= --state="""
_SYSTEMCTL_READS = "status show cat is-active is-enabled is-failed list-units list-unit-files list-timers"

_GPU_QUERY = """-q -x -u -L -i= -d= --query --list-gpus --id= --display= --format= --query-gpu=
    --query-compute-apps= --xml-format --help-query-gpu --version -h --help"""
_GPU_MONITOR = Usage("-c= -d= -i= -s= -o=", needs="-c", max_operands=0, clusters=False)

# SGLang changes state on GET too (/flush_cache, /start_profile), so routes are listed, not only hosts.
_READ_URL = (
    r"(https?://)?(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(:\d+)?/(health|ping|version|metrics|props|slots|load"
    r"|models|v1/(models|health|loads)|get_load|(get_)?(server|model)_info(\?config_format=json)?)/?"
)
_CURL_VALUES = {
    **dict.fromkeys(("-X", "--request"), "GET|HEAD"),
    **dict.fromkeys(("-o", "--output"), "/dev/null"),
    **dict.fromkeys(("-H", "--header"), r"(?i)(authorization|accept|content-type|x-api-key): [ -~]*"),
    **dict.fromkeys(("-w", "--write-out"), r"([^%@]|%\{\w+\})*"),
}
_IP_SHOW = Usage(subcommands=dict.fromkeys(("", "show", "list", "get"), Usage()))

_ZGREP = Usage(
    "-# -a -c -E -F -h -H -i -l -L -n -o -P -q -s -v -w -x -e= -m= -A= -B= -C= --color --count --ignore-case"
)
_TO_OUTPUT = "-c -l -t --stdout --list --test"

USAGES = {
    **CLUSTER_USAGES,
    **dict.fromkeys(("zgrep", "zegrep", "zfgrep", "xzgrep", "bzgrep", "zstdgrep"), _ZGREP),
    **dict.fromkeys(("xzcat", "bzcat", "zstdcat", "lz4cat"), Usage(dashes_are_text=False)),
    **dict.fromkeys(
        ("gzip", "gunzip", "xz", "bzip2", "zstd"),
        Usage(
            f"-d --decompress {_TO_OUTPUT}",
            needs=_TO_OUTPUT,
            # The last mode wins, so `-t -d` unpacks the file.
            option_needs=dict.fromkeys(("-d", "--decompress"), "-c --stdout"),
            dashes_are_text=False,
        ),
    ),
    # To tar, a name with a colon is on another host.
    "tar": Usage("-t -v -z -j -J -f= --list", needs="-t --list", max_operands=0, values={"-f": "[^:]+"}),
    "unzip": Usage("-l", needs="-l", max_operands=1, dashes_are_text=False),
    "nm": Usage("-C -D -g -u --demangle --dynamic --defined-only", operand="[^@].*"),
    "getent": Usage(subcommands=dict.fromkeys(("passwd", "group", "hosts"), Usage())),
    "dpkg-query": Usage("-l -L -s -S -W -f= --list --show"),
    "rpm": Usage("-q -a -l", needs="-q", operand=r"\w[\w.+-]*"),
    "git": GIT,
    "pip": _PIP,
    "uv": Usage(subcommands={"pip": _PIP}),
    "conda": Usage(subcommands={"list": Usage("-n="), "env": Usage(subcommands={"list": Usage()})}),
    "docker": _DOCKER,
    "podman": _DOCKER,
    "kubectl": Usage(
        "-n= --namespace=",
        subcommands={
            **dict.fromkeys(("get", "describe", "top"), Usage("-A -n= -l= -o= --namespace= --output=")),
            "version": Usage("--client"),
            "config": Usage(subcommands=dict.fromkeys(("current-context", "get-contexts"), Usage())),
            "logs": Usage("-p -n= -c= -l= --namespace= --previous --tail= --since= --timestamps"),
        },
    ),
    "systemctl": Usage(
        _SYSTEMCTL_OPTIONS,
        subcommands=dict.fromkeys(("", *_SYSTEMCTL_READS.split()), Usage(_SYSTEMCTL_OPTIONS)),
    ),
    "supervisorctl": Usage(subcommands=dict.fromkeys(("status", "pid", "tail"), Usage("-#"))),
    "journalctl": Usage(
        """-# -a -e -k -l -q -r -x -b? -n? -u= -t= -p= -g= -o= -S= -U= --unit= --user --user-unit= --since=
        --until= --lines --boot --priority= --grep= --output= --no-pager --reverse --dmesg --utc --list-boots
        --disk-usage --no-hostname"""
    ),
    "dmesg": Usage(
        "-T -H -P -k -x -t -e -r -l= --ctime --human --nopager --kernel --level= --since= --color"
    ),
    "nvidia-smi": Usage(
        _GPU_QUERY,
        clusters=False,
        subcommands={
            "": Usage(),
            "topo": Usage("-m -mp -p2p= --matrix", max_operands=0, clusters=False),
            "nvlink": Usage("-s -c -e -i= --status --capabilities", max_operands=0, clusters=False),
            "mig": Usage("-lgi -lgip -lci -lcip -i=", max_operands=0, clusters=False),
            "dmon": _GPU_MONITOR,
            "pmon": _GPU_MONITOR,
        },
    ),
    "nvcc": Usage("-V --version", max_operands=0),
    "curl": Usage(
        """-s -S -f -i -I -v -k -L -N -4 -6 -m= -X= -o= -H= -w= --silent --show-error --fail --include --head
        --location --max-redirs= --compressed --no-buffer --fail-with-body --no-progress-meter
        --verbose --insecure --max-time= --connect-timeout= --noproxy= --request= --output= --header=
        --write-out=""",
        operand=_READ_URL,
        values=_CURL_VALUES,
    ),
    "rg": Usage(
        """-n -N -i -S -s -w -x -v -l -c -o -F -P -U -L -H -I -a -u -q -0 -e= -g= -t= -T= -m= -A= -B= -C= -M=
        -r= -d= --files --hidden --no-ignore --no-heading --line-number --ignore-case --smart-case --count
        --fixed-strings --files-with-matches --only-matching --multiline --follow --json --no-messages
        --no-filename --glob= --type= --regexp= --max-count= --max-depth= --context= --color= --sort="""
    ),
    "sort": Usage(
        """-b -d -f -g -h -n -r -s -u -z -M -V -k= -t= --reverse --unique --numeric-sort --human-numeric-sort
        --version-sort --key= --field-separator="""
    ),
    "uniq": Usage("-c -d -u -i -z -f= -s= -w= --count --repeated --unique", max_operands=1),
    "xxd": Usage("-p -l= -s= -c= -g=", max_operands=1, clusters=False),
    "base64": Usage("-d -w= --decode"),
    "file": Usage("-b -i -L --brief --mime --mime-type"),
    "tree": Usage("-a -d -f -h -i -s -D -F -L= -I= -P= --du --dirsfirst", clusters=False),
    "date": Usage("-u -R -I? -d= -r= --utc --date= --iso-8601", operand=r"\+.*"),
    "hostname": Usage("-f -s -i -I", max_operands=0),
    "ss": Usage(
        """-a -e -i -l -m -n -o -p -s -t -u -w -x -H -4 -6 --all --listening --numeric --processes --tcp
        --udp --summary"""
    ),
    "ip": Usage(
        "-4 -6 -s -o -j -br -brief",
        clusters=False,
        subcommands=dict.fromkeys(("a", "addr", "address", "link", "r", "route", "neigh"), _IP_SHOW),
    ),
    "top": Usage("-b -c -H -i -1 -n= -p= -u= -o= -d= -w?", needs="-n"),
    "pmap": Usage("-x -X -d -p -q"),
    "lspci": Usage("-v -n -k -t -D -d= -s=", max_operands=0),
    "numactl": Usage("-H -s --hardware --show", max_operands=0),
    "sysctl": Usage("-a -n --all", operand=r"[\w./-]+"),
    "ldconfig": Usage("-p", needs="-p", max_operands=0),
    "mount": Usage("-l", max_operands=0),
    "ulimit": Usage("-a -c -l -n -s -u -v -H -S", max_operands=0),
    "dpkg": Usage("-l -L -s -S --list", needs="-l -L -s -S --list"),
    "swapon": Usage("-s --show", needs="-s --show", max_operands=0),
    "screen": Usage("-ls -list", needs="-ls -list", max_operands=0, clusters=False),
    "tmux": Usage(
        subcommands={
            **dict.fromkeys(
                ("ls", "list-sessions", "list-windows", "list-panes"), Usage("-a", max_operands=0)
            ),
            "capture-pane": Usage(
                "-p -J -t= -S= -E=",
                needs="-p",
                max_operands=0,
                values=dict.fromkeys(("-t", "-S", "-E"), r"[\w.:%@-]+"),
            ),
        }
    ),
}
