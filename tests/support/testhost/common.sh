# Comes before each script that starts a part of the host. $1 is the folder of the host's programs.
set -euo pipefail
programs=$1

daemon() { systemd-run -q -u "$1" -p Delegate=yes "${@:2}"; }

retry() {
    for _ in $(seq 400); do "$@" >/dev/null 2>&1 </dev/null && return; sleep 0.5; done
    echo "gave up on: $*" >&2
    exit 1
}
