"""The fake upstream over stdio, on the standard library alone. `fake.stdio_command(...)` gives its command line.

Beside the default tools it answers three that it does not list: `process` (its pid, cwd and environment), `announce`
(says that the list changed) and `stderr` (writes `text`, `times` times over, to stderr).
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3]))

from tests.support.upstreams.script import Drop, Script, acknowledgement, list_changed

parser = argparse.ArgumentParser()
parser.add_argument("--era", default="legacy", choices=["legacy", "modern", "both"])
parser.add_argument("--tools", type=Path, help="a JSON array of definitions, read again for every message")
parser.add_argument("--log", type=Path, help="gets a JSON line with the pids at each start, and one for each message")
parser.add_argument("--banner", action="store_true", help="print text that is not JSON-RPC on stdout")
parser.add_argument("--grandchild", action="store_true", help="start a process of its own")
parser.add_argument("--stubborn", action="store_true", help="ignore SIGTERM and the end of stdin")
parser.add_argument("--hang", action="store_true", help="never answer")
parser.add_argument("--on-discover", choices=["exit", "ignore"], help="treat server/discover as some old servers do")
lock = threading.Lock()


def send(message):
    with lock:
        print(json.dumps(message), flush=True)


def log(entry):
    if options.log:
        with options.log.open("a") as file:
            file.write(json.dumps(entry) + "\n")


def respond(message):
    try:
        if reply := script.answer(message, send):
            send(reply)
    except Drop:
        os._exit(3)


def announce(call):
    for listen in listens or [None]:
        send(list_changed(listen))
    return "announced"


def write_stderr(call):
    print(call.arguments["text"] * call.arguments.get("times", 1), file=sys.stderr, flush=True)
    return "written"


def serve():
    for line in sys.stdin.buffer:
        message = json.loads(line)
        log(message)
        method = message.get("method")
        if options.tools:
            script.tools = json.loads(options.tools.read_text())
        if method == "server/discover" and options.on_discover == "exit":
            sys.exit("unknown method")
        if options.hang or (method == "server/discover" and options.on_discover):
            continue
        if method == "subscriptions/listen":
            listens.append(message)
            send(acknowledgement(message))
        else:
            threading.Thread(target=respond, args=[message], daemon=True).start()


if __name__ == "__main__":
    options = parser.parse_args()
    listens = []
    script = Script(era=options.era, handlers={"announce": announce, "stderr": write_stderr})
    if options.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    children = [subprocess.Popen(["sleep", "120"])] if options.grandchild else []
    log({"pids": [os.getpid(), *(child.pid for child in children)]})
    if options.banner:
        sys.stdout.buffer.write(b'Fake server 1.0\r\n\xff\xfe\n{not json\n[1, 2]\n{"level": "info"}\n\nReady> ')
        sys.stdout.buffer.flush()
    serve()
    if options.stubborn:
        time.sleep(120)
