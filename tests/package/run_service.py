#!/usr/bin/env python3
"""Starts, reloads and stops a unit's command as systemd would, with its /var and /etc below ROOT.

Usage: run_service.py UNIT ROOT
"""
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

PATIENCE_SECONDS = 120


def command_of(unit: str, setting: str, replacements: dict[str, str]) -> list[str]:
    line, = (line for line in unit.splitlines() if line.startswith(setting + "="))
    for old, new in replacements.items():
        line = line.replace(old, new)
    return shlex.split(line.removeprefix(setting + "="))


def await_state(notices: socket.socket, state: str) -> None:
    while state not in notices.recv(4096).decode().splitlines():
        pass


def main(unit: str, root: str) -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    start = command_of(unit, "ExecStart", {" /var/": f" {root}/var/", " /etc/": f" {root}/etc/",
                                           "$SLUICE_SERVE_OPTIONS": f"--port {port}"})
    notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    notices.bind(f"{root}/notify")
    notices.settimeout(PATIENCE_SECONDS)
    server = subprocess.Popen(start, env=os.environ | {"NOTIFY_SOCKET": f"{root}/notify"})
    try:
        await_state(notices, "READY=1")
        socket.create_connection(("127.0.0.1", port)).close()
        print("ready")

        subprocess.run(command_of(unit, "ExecReload", {"${MAINPID}": str(server.pid)}), check=True)
        await_state(notices, "RELOADING=1")
        await_state(notices, "READY=1")
        socket.create_connection(("127.0.0.1", port)).close()
        print("reloaded")

        server.terminate()
        await_state(notices, "STOPPING=1")
        print("stopped with", server.wait(PATIENCE_SECONDS))
    finally:
        server.kill()


if __name__ == "__main__":
    main(Path(sys.argv[1]).read_text(), sys.argv[2])
