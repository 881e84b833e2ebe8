# The shell that lives in a cell and starts a runner (runner.sh) for each command.
# It reads this file, and then calls, from its standard input. It answers with lines of the form `TOKEN EVENT NUMBER`.
# It is POSIX sh, so that an image needs nothing of Forge's.

# Each command gets a process group of its own. Only bash has job control without a terminal, which saves an exec.
if [ -n "$BASH_VERSION" ]; then
    forge_job_control='set -m'
    forge_shell=$BASH
    forge_options=--norc # or it would read ~/.bashrc, because its input is a socket
else
    forge_setsid=$(command -v setsid)
    forge_shell=$(command -v sh)
fi

# The connection to the worker. Inside `$(... &)`, standard input and output lead elsewhere.
exec 3>&1 4<&0

# forge_start_runner TOKEN: starts a runner, which takes the next two lines of input.
# This shell reads nothing until then, since `$(...)` returns only once the runner has closed its standard output.
forge_start_runner() {
    : "$(forge_report_end "$1" 2>/dev/null &)"
}

# forge_report_end TOKEN: is the runner's parent, and says how it ended. `forge_runner` holds the text of runner.sh.
forge_report_end() {
    # bash builds a large table in its first `wait`. This one comes before the command, so the report is not delayed.
    : &
    wait $!
    $forge_job_control
    (
        trap - INT QUIT # a shell makes its background jobs ignore these
        export forge_runner
        exec $forge_setsid "$forge_shell" $forge_options \
            -c 'eval "$forge_runner"; eval "$forge_script"' "${forge_shell##*/}"
    ) <&4 4<&- &
    set +m
    exec >&3
    wait $!
    echo "$1 ended $?"
}

# Takes one call from each line. Unlike dash's parser, `read` never reads on into a line that is meant for a runner.
forge_serve() {
    echo ready
    while IFS= read -r forge_call; do
        eval "$forge_call"
    done
}

# forge_kill PID: ends a command and its process group.
forge_kill() {
    kill -s KILL -- "-$1" 2>/dev/null || kill -s KILL "$1" 2>/dev/null
}

# Ends every process in the cell except this shell.
forge_kill_all() {
    kill -s KILL -- -1 2>/dev/null
}

# forge_limit_processes COUNT. The option is -u in bash and -p in dash.
forge_limit_processes() {
    ulimit -u "$1" 2>/dev/null || ulimit -p "$1" 2>/dev/null
}

# When the machine runs out of memory, the kernel ends a cell's processes before the worker's.
{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
