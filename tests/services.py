"""Real servers on loopback ports of their own, which a test may kill and start again."""

import math
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import psutil
import psycopg
import redis
import s3fs

from tests.tasks.waiting import until


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def kill_tree(process):
    """`kill -9` for a Popen and all that it started."""
    family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.kill()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


class Service:
    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="acclimate-service-"))
        self.port, *self.other_ports = free_ports(8)
        self.options = {"cwd": self.folder}
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        pass

    def start(self):
        self.process = None
        until(self._is_up, 120)

    def kill(self):
        kill_tree(self.process)

    @contextmanager
    def frozen(self):
        """Its kernel still accepts connections and takes bytes, but nothing answers."""
        server = psutil.Process(self.process.pid)
        server.suspend()
        family = [server, *server.children(recursive=True)]
        try:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.suspend()
            yield
        finally:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.resume()

    def _is_up(self):
        if not self.process or self.process.poll() is not None:  # a killed one's children may not have gone yet
            with (self.folder / "log").open("ab") as log:
                self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, **self.options)
        with suppress(Exception):
            self.ping()
            return True
        return False


class PostgreSQL(Service):
    @staticmethod
    def program():
        return max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None) or shutil.which("postgres")

    def tool(self, name):
        return Path(self.program()).resolve().with_name(name)

    def prepare(self):
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(self.folder, "nobody")
            self.options["user"] = "nobody"
        arguments = "-D", "data", "-U", "acclimate", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        subprocess.run([self.tool("initdb"), *arguments], check=True, capture_output=True, **self.options)

    def command(self):
        """-F spares it the syncing, which only a power cut needs."""
        return [self.program(), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]

    def ping(self):
        psycopg.connect(self._url("postgres")).close()

    def new_url(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://acclimate@127.0.0.1:{self.port}/{name}"


class Redis(Service):
    @staticmethod
    def program():
        return shutil.which("redis-server")

    def command(self):
        """It saves nothing, so a kill loses every message."""
        return [self.program(), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def ping(self):
        with redis.Redis.from_url(self.new_url()) as client:
            client.ping()

    def new_url(self):
        return f"redis://127.0.0.1:{self.port}/0"


class SeaweedFS(Service):
    @staticmethod
    def program():
        return shutil.which("weed")

    def prepare(self):
        self.access = {"key": "tester", "secret": uuid.uuid4().hex, "endpoint_url": f"http://127.0.0.1:{self.port}"}
        keys = {"AWS_ACCESS_KEY_ID": self.access["key"], "AWS_SECRET_ACCESS_KEY": self.access["secret"]}
        self.options["env"] = os.environ | keys

    def command(self):
        names = [
            "s3.port.grpc",
            *(f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")),
        ]
        ports = [f"-{name}={port}" for name, port in zip(names, self.other_ports, strict=True)]
        local = "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"
        small = "-master.volumeSizeLimitMB=64", "-volume.max=0", "-volume.minFreeSpace=0"
        return [self.program(), "server", "-dir=.", "-s3", f"-s3.port={self.port}", *ports, *local, *small]

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        self.files().makedirs("acclimate", exist_ok=True)
        for _ in range(2):  # a new server holds its second write back until it is 15 seconds old
            self.files().pipe_file("acclimate/ping", b"ping")

    def files(self):
        return s3fs.S3FileSystem(**self.access, use_listings_cache=False)

    def new_url(self):
        return f"s3://acclimate/{uuid.uuid4().hex}?{urlencode(self.access)}"


class Relay:
    """Passes connections on to a service, slowly if `pause` says so. It stalls those that it has when told to."""

    def __init__(self, service):
        self._service, self._sockets, self._stalled = service, [], set()
        self.pause, self.stall_after = 0, math.inf
        """Seconds after each 64 KiB; the bytes after which any connection stalls."""

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in (self._listener, *self._sockets):
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def new_url(self):
        port = self._listener.getsockname()[1]
        return re.sub(rf"(:|%3A){self._service.port}\b", rf"\g<1>{port}", self._service.new_url())

    def stall(self):
        self._stalled.update(self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._service.port))
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, origin, destination):
        passed = 0
        with suppress(OSError):
            while content := origin.recv(2**16):
                if origin in self._stalled or (passed := passed + len(content)) > self.stall_after:
                    return
                destination.sendall(content)
                time.sleep(self.pause * len(content) / 2**16)
            destination.shutdown(socket.SHUT_WR)
