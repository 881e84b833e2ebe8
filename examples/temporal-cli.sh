#!/bin/sh
# Start a run, revise its plan, approve it and get the result, with only the Temporal CLI.
# Usage, with `forge up` running and TEMPORAL_ADDRESS set as it prints: temporal-cli.sh /srv/shop
set -eu
id=fix-42

# Prints the digest of the artifact that the run waits on, once that is not the one given.
next_artifact() {
    failures=0
    while :; do
        # A workflow that is busy refuses a query, so a few failures are no reason to stop.
        if ! status=$(temporal workflow query --workflow-id $id --type status --output json); then
            failures=$((failures + 1))
            [ $failures -lt 20 ] || exit 1
        fi
        case $status in *'"awaiting_intervention"'* | *'"cancelled"'* | *'"failed"'*) echo "$status" >&2 && exit 1 ;; esac
        digest=$(echo "$status" | sed -n 's/.*"artifact": *"\([0-9a-f]*\)".*/\1/p')
        if [ -n "$digest" ] && [ "$digest" != "$1" ]; then echo "$digest" && return; fi
        sleep 1
    done
}

temporal workflow start --type ForgeTicket --task-queue forge --workflow-id $id \
    --input "{\"goal\": \"Fix the rounding\", \"repo\": \"$1\", \"workflow\": \"task\"}"
plan=$(next_artifact none)
temporal workflow signal --workflow-id $id --name revise --input '{"text": "Round half up.", "actor": "team-lead"}'
plan=$(next_artifact "$plan")
temporal workflow signal --workflow-id $id --name approve --input "{\"artifact\": \"$plan\", \"actor\": \"team-lead\"}"
temporal workflow result --workflow-id $id
