#!/bin/bash
# Checks a pull request in a checkout of its repository. The trust file and the rules come from the base
# branch, since the pull request could bring its own.
set -euo pipefail
trap 'exit 2' ERR # as for Firsthand itself, 1 must mean findings

refuse() {
    echo "firsthand: $1" >&2
    exit 2
}

[ -n "$BASE_BRANCH" ] || refuse "this action is for the events pull_request_target and pull_request"
options=(--markdown)
case "$REQUIRE_WITNESSED" in
true) options+=(--require-witnessed) ;;
false) ;;
*) refuse "require-witnessed must be true or false" ;;
esac
[ -z "$TESTS" ] || options+=("--tests=$TESTS")
[ -z "$FORK" ] || options+=("--remote=$FORK")

base=refs/firsthand/base
fetch=(git fetch --quiet --no-tags --no-recurse-submodules)
[ "$(git rev-parse --is-shallow-repository)" = false ] || fetch+=(--unshallow)
"${fetch[@]}" origin "+refs/heads/$BASE_BRANCH:$base" "$HEAD_COMMIT"

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
git cat-file blob "$base:$TRUST" >"$folder/trust.json" ||
    refuse "the branch $BASE_BRANCH has no $TRUST. Make it with: firsthand trust export -o $TRUST"
if git cat-file blob "$base:$RULES" >"$folder/rules.toml" 2>/dev/null; then
    options+=("--rules=$folder/rules.toml")
fi

status=0
firsthand check "$base..$HEAD_COMMIT" --trust "$folder/trust.json" "${options[@]}" >"$folder/summary.md" || status=$?
tee -a "$GITHUB_STEP_SUMMARY" <"$folder/summary.md"
exit "$status"
