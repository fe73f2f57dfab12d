# Sourced by the scripts beside it. Each step is skipped when its inputs have not changed.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# python_env FOLDER PIP_ARGUMENTS...; PYTHON names the interpreter.
python_env() {
  local folder=$root/$1 wanted
  shift
  wanted="$root $* $(cat "$root"/{pyproject.toml,constraints.txt,scripts/tools/peers/*.txt} | cksum)"
  [ "$(cat "$folder/.installed" 2>/dev/null)" = "$wanted" ] && return
  echo "Installing Python packages into $folder" >&2
  (cd "$root" && "${PYTHON:-python3}" -m venv --clear "$folder")
  (cd "$root" && "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2)
  echo "$wanted" >"$folder/.installed"
}

# own_env PACKAGE
own_env() {
  (cd "$root" && "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 14))') || {
    echo "Python 3.14 or later is needed. Name one in PYTHON." >&2
    exit 2
  }
  python_env .venv -c constraints.txt -e "$1"
}

developer_tools() {
  own_env '.[dev]'
  export PATH=$root/.venv/bin:$root/node_modules/.bin:$PATH
  if ! cmp -s "$root/package-lock.json" "$root/node_modules/.installed"; then
    command -v npm >/dev/null || { echo "Node.js 26 or later is needed." >&2; exit 2; }
    (cd "$root" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2)
    cp "$root/package-lock.json" "$root/node_modules/.installed"
  fi
  if ! command -v ipfs >/dev/null && [ ! -x "$root/build/kubo/bin/ipfs" ]; then
    micromamba create --quiet --yes --prefix "$root/build/kubo" --override-channels \
      --channel conda-forge kubo=0.40.1 >&2 || echo "Kubo could not be installed." >&2
  fi
}
