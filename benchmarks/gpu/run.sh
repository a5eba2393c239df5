#!/bin/bash
# On the GPU machine: RESULTS=FOLDER bash run.sh CASES
# Installs the bundle, trains the models if it holds none, runs the cases, and packs what they left.
set -euo pipefail
mkdir -p "${RESULTS:?name a folder for the results}"
bundle=$(dirname "$(readlink -f "$0")")
export RIG=${RIG:-/opt/rig} PYTHONUNBUFFERED=1
export PYTHONPYCACHEPREFIX=$RIG/bytecode
unset PYTHONDONTWRITEBYTECODE
machine=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").origin.rsplit("/", 2)[0])')

# An environment of its own for each program, since SGLang and the product want different openai versions.
install() {
    local name=$1 command=$2 module=$3 site=$RIG/$1/lib/python3.12/site-packages
    python3 -m venv --without-pip "$RIG/$name"
    tar -xf "$bundle/$name.packages.tar.xz" -C "$site" --strip-components 1
    echo "import site; site.addsitedir('$RIG/libraries'); site.addsitedir('$machine')" > "$site/others.pth"
    printf '#!%s\nimport sys\nfrom %s import main\nif __name__ == "__main__":\n    sys.exit(main())\n' \
        "$RIG/$name/bin/python" "$module" > "$RIG/$name/bin/$command"
    chmod +x "$RIG/$name/bin/$command"
    if [ "$name" != product ]; then
        printf '%s\nimport for_%s\n' "$RIG/product/lib/python3.12/site-packages/benchmarks/gpu/stand_ins" "$name" \
            > "$site/stand_ins.pth"
    fi
}

mkdir -p "$RIG"
rm -rf "$RIG/cases" "$RIG/product"
mkdir "$RIG/cases"
install product orchestrator orchestrator.cli &
[ -d "$RIG/libraries" ] || tar -xf "$bundle/libraries.packages.tar.xz" -C "$RIG" &
[ -d "$RIG/sglang" ] || [ ! -f "$bundle/sglang.packages.tar.xz" ] || install sglang sglang sglang.cli.main &
[ -d "$RIG/vllm" ] || [ ! -f "$bundle/vllm.packages.tar.xz" ] || install vllm vllm vllm.entrypoints.cli.main &
[ ! -f "$bundle/models.tar.xz" ] || tar -xf "$bundle/models.tar.xz" -C "$RIG" &
[ ! -f "$bundle/kernels.tar.xz" ] || tar -xf "$bundle/kernels.tar.xz" -C ~ &
wait
if [ -f "$bundle/smol.tar.gz" ] && [ ! -d "$RIG/models/8b" ]; then
    mkdir -p "$RIG/smol" && tar -xzf "$bundle/smol.tar.gz" -C "$RIG/smol"
    "$RIG/product/bin/python" -m benchmarks.gpu.widen "$RIG/smol" "$RIG/models/8b" &
fi
# Without bytecode, every process of every start would spend many seconds compiling.
python3 -m compileall -qq -j 0 -x '/tests?/|/transformers/models/.*/(modeling|modular)_|/jedi/' \
    "$RIG"/*/lib "$RIG/libraries" "$machine"/{torch,triton,torchvision,numpy,sympy,huggingface_hub} || true
wait
echo "Installed after $SECONDS s."
[ $# -gt 0 ] || exit 0

cd "$RIG/cases"
if [ ! -d "$RIG/models/target" ] && [[ $1 != big_* && $1 != smol_* ]]; then
    "$RIG/product/bin/python" -W ignore -m benchmarks.gpu.train "$RIG/models" | tee train.log
    tar -C "$RIG" -c models/target models/draft | xz -T4 --block-size=3MiB | split -b 16000000 -d - "$RESULTS/models.tar.xz." &
fi
status=0
"$RIG/product/bin/python" -m benchmarks.gpu "$@" 2>&1 | tee score.log || status=$?
wait
tar -C "$RIG" -czf "$RESULTS/cases.tar.gz" --exclude planted cases
mkdir -p ~/.cache ~/.triton
tar -C ~ -c .cache .triton | xz -T0 > "$RESULTS/kernels.tar.xz"
exit $status
