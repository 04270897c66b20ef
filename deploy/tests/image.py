"""Runs the image's files under bubblewrap as a container engine would: as process 1, with no privileges."""

import json
import os
import re
import signal
import subprocess
import threading

from programs import DEPLOY, eventually, run

FINAL_STAGE = (DEPLOY / "Dockerfile").read_text().split("FROM scratch")[1]


def instruction(name):
    return re.search(f"^{name} (.*)", FINAL_STAGE, re.MULTILINE)[1]


class Image:
    def __init__(self, binary, root):
        self.root = root
        run(DEPLOY / "image-root", binary, root)
        for folder in [*re.findall(r" /empty (\S+)", FINAL_STAGE), instruction("WORKDIR")]:
            (root / folder.lstrip("/")).mkdir(parents=True, exist_ok=True)
        (root / "etc/hosts").write_text("127.0.0.1 localhost aws.test\n")

    def command(self, arguments, mounts=(), env=None):
        """Each of `mounts` is a path outside, the path inside, and whether it is read-only."""
        user, group = instruction("USER").split(":")
        command = ["--unshare-user", "--uid", user, "--gid", group, "--cap-drop", "ALL", "--unshare-pid", "--as-pid-1"]
        command += ["--die-with-parent", "--bind", self.root, "/", "--proc", "/proc", "--dev", "/dev", "--clearenv"]
        for outside, inside, read_only in mounts:
            command += ["--ro-bind" if read_only else "--bind", outside, inside]
        for name, value in (dict(pair.split("=") for pair in instruction("ENV").split()) | (env or {})).items():
            command += ["--setenv", name, value]
        command += ["--remount-ro", "/", "--chdir", instruction("WORKDIR"), "--"]
        return [*map(str, command), *json.loads(instruction("ENTRYPOINT")), *map(str, arguments)]

    def run(self, *container, **options):
        return run("bwrap", *self.command(*container), **options)


class Container:
    def __init__(self, image, *container):
        read, write = os.pipe()
        command = ["bwrap", "--info-fd", str(write), *image.command(*container)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "pass_fds": [write]}
        self.process = subprocess.Popen(command, text=True, **pipes)
        os.close(write)
        with open(read) as info:
            self.pid = json.load(info)["child-pid"]
        threading.Thread(target=lambda: [print(line, end="") for line in self.process.stdout], daemon=True).start()

    def wait_until(self, attempt):
        def while_alive():
            assert self.process.poll() is None, "the container has ended"
            return attempt()

        return eventually(while_alive)

    def stop(self):
        """The exit status after SIGTERM."""
        if self.process.poll() is None:
            os.kill(self.pid, signal.SIGTERM)
        return self.process.wait(60)
