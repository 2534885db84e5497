#!/bin/sh
# Both jobs, in a new temporary folder: keeping takes, and undoing an agent's damage.
set -eu
picture="$(cd "$(dirname "$0")" && pwd)/audit.png"
tour="$(mktemp -d)"
export RALPH_CAS_HOME="$tour/data"  # So that the tour leaves nothing in your own data folder.
step() { printf '\n$ %s\n' "$*"; "$@"; }

echo '# 1. Two takes, a promotion, an accident and its repair'
mkdir "$tour/film" && cd "$tour/film"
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

printf '\n# 2. An agent deletes the data and the keys, and undo brings them back\n'
mkdir "$tour/app" && cd "$tour/app"
mkdir data
printf 'id,score\n1,0.93\n' > data/results.csv
echo 'API_KEY=made-up' > .env
echo 'print("hello")' > app.py
echo 'rm -r data .env; echo broken > app.py' > ../agent.sh
cp -Rp . ../app-before
step cat ../agent.sh
step ralph-cas run -- sh ../agent.sh
step ralph-cas history
step ralph-cas undo --to 2
step diff -r -x .ralph-cas ../app-before .
printf '\nNo difference: every file is back. Both projects are in %s\n' "$tour"
