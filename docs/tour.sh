#!/bin/sh
# The main job in a new temporary folder: two takes, a promotion, an accident and its repair.
set -eu
picture="$(cd "$(dirname "$0")" && pwd)/audit.png"
cd "$(mktemp -d)"
step() { printf '\n$ %s\n' "$*"; "$@"; }

cp "$picture" take1.png
{ cat "$picture"; echo warmer; } > take2.png
step ralph-cas put take1.png --slot scene-01-bg
step ralph-cas put take2.png --slot scene-01-bg --note "warmer light"
step ralph-cas promote scene-01-bg v1
step ralph-cas verify

step chmod u+w assets/scene-01-bg.png
step sh -c 'echo oops > assets/scene-01-bg.png'
step ralph-cas verify || true
step ralph-cas repair
step cmp take1.png assets/scene-01-bg.png
step ralph-cas verify
printf '\nThe project is in %s\n' "$PWD"
