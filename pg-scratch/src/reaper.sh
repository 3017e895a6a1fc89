#!/bin/sh
# Outlives the process that owns a private server, to stop the server and remove its folder, $1.
# The owner writes a line whenever it starts a program (the process id) or has seen it end (an empty line).
# The input ends when the owner closes it or dies, even by SIGKILL.

trap '' HUP INT TERM

running=
while read -r line; do
    running=$line
done

if [ -n "$running" ]; then
    kill -s QUIT "$running"
    kill -s CONT "$running"
    # Wait on the lock file, not on the process: in a container without an init, an orphan stays a zombie.
    tenths=0
    while [ -e "$1/data/postmaster.pid" ] && [ "$tenths" -lt 100 ]; do
        sleep 0.1
        tenths=$((tenths + 1))
    done
fi

# An interrupted initdb may still be writing.
rm -rf -- "$1" || { sleep 1 && rm -rf -- "$1"; }
