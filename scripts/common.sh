# shellcheck shell=bash
# Sourced by the slow checks. It builds a wheel from a copy of the working tree, so that you can go on editing, and
# enters the check's own folder. Environments there are kept between runs: delete .checks/ to start afresh.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/..")
work=${FIRSTPOSE_CHECKS:-$repository/.checks}/$(basename "$0")
rm -rf "$work/source" "$work/dist"
mkdir -p "$work/source"
git -C "$repository" ls-files -z --cached --others --exclude-standard |
  tar --create --directory "$repository" --null --files-from - --ignore-failed-read |
  tar --extract --directory "$work/source"
cd "$work"
uv build --quiet --out-dir dist source
# shellcheck disable=SC2034
wheel=$(echo "$work"/dist/*.whl)

# native_poses ARGUMENT...: poses.py on this machine, in an environment that the checks share.
native_poses() {
  uv venv --quiet --allow-existing ../native
  uv pip install --quiet --python ../native --reinstall-package firstpose "$wheel"
  NUMBA_CACHE_DIR="$work/../native/cache" ../native/bin/python source/scripts/poses.py "$@"
}
