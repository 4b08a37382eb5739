#!/usr/bin/env bash
# Run a wherefrom command through spark-submit:  ./spark-submit.sh [spark-submit options] COMMAND ...
# The first run builds .venv beside this script. PYTHON names the interpreter to build it with.
set -euo pipefail

# Resolve symbolic links to find the checkout.
script=${BASH_SOURCE[0]}
while [[ -L $script ]]; do
    target=$(readlink "$script")
    [[ $target == /* ]] && script=$target || script=$(dirname "$script")/$target
done
root=$(cd "$(dirname "$script")" && pwd -P)
venv=$root/.venv
pycld2_remedy="pycld2 has no wheel for this platform, so it needs a C++ compiler and Python's headers. Install them, and
run again. On Debian or Ubuntu: apt-get install g++ python3-dev"

exit_with_error() {
    echo "wherefrom: $1" >&2
    exit 2
}

find_python() {
    for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
        "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo "$candidate" && return
    done
    exit_with_error "Python 3.11 or newer is needed. Install it, or point PYTHON at it."
}

install_packages() {
    "$venv/bin/python" -m pip --version >/dev/null 2>&1 || "$python" -m venv --clear "$venv" || return
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --constraint "$root/conf/versions.txt" --editable "${root}[crawl,connect,s3,test]" || return
    # pip does not compile an editable package, and each Spark worker would do so again if it cannot write the result.
    "$venv/bin/python" -m compileall -q "$root/lib" "$root/jobs" || true
}

# The environment is rebuilt when the checkout moves or its dependencies change.
expected_stamp="$root $(cat "$root/pyproject.toml" "$root/conf/versions.txt" | cksum)"
if [[ $(cat "$venv/built-from" 2>/dev/null) != "$expected_stamp" ]]; then
    python=$(find_python)
    echo "wherefrom: installing packages into $venv; this happens once and takes a few minutes" >&2
    if ! install_log=$(install_packages 2>&1); then
        if [[ $install_log == *"Failed building wheel for pycld2"* ]]; then
            exit_with_error "$install_log"$'\n'"$pycld2_remedy"
        fi
        exit_with_error "The packages could not be installed. Fix this error, and run again:"$'\n'"$install_log"
    fi
    # The archive only shortens the start of a command, so a failure is left for the command itself to report.
    PYTHONSAFEPATH=1 "$venv/bin/python" -m wherefrom.jobs.launch.archive_classes 2>/dev/null || true
    echo "$expected_stamp" >"$venv/built-from"
fi

# A directory named wherefrom in the working directory, such as this checkout, must not shadow the package.
PYTHONSAFEPATH=1 WHEREFROM_PROGRAM=$0 exec "$venv/bin/python" -m wherefrom.jobs.launch.submit "$@"
